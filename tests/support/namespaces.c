/* Builds a test's network with ip, tc and nft, and holds its namespaces by descriptor. */
#include "support/namespaces.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The bridge's comes first. */
static int namespaces[1 + NETWORK_MOST_HOSTS];
static int host_count;

static int current_namespace(void) {
  int descriptor = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  CHECK(descriptor >= 0);
  return descriptor;
}

void network_enter(int host) { CHECK(setns(namespaces[1 + host], CLONE_NEWNET) == 0); }

void network_run(int host, const char *format, ...) {
  char command[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(command, sizeof command, format, arguments);
  va_end(arguments);
  int home = current_namespace();
  network_enter(host);
  CHECK_THAT(system(command) == 0, "on host %d, this failed: %s", host, command);
  CHECK(setns(home, CLONE_NEWNET) == 0);
  close(home);
}

const char *network_address(int host) {
  static char address[32];
  snprintf(address, sizeof address, "10.77.0.%d", host + 1);
  return address;
}

const char *network_unavailable_reason(void) {
  if (system("{ command -v ip && command -v tc && command -v nft; } >/dev/null") != 0)
    return "ip, tc or nft is missing: install iproute2 and nftables";
  if (system("unshare --net true 2>/dev/null") != 0) return "making network namespaces needs root";
  return NULL;
}

/* Host h's port on the first network is `port<h>`, and on network n it is `port<h>-<n>`. */
static const char *port_name(int host, int network) {
  static char name[32];
  snprintf(name, sizeof name, network ? "port%d-%d" : "port%d", host, network);
  return name;
}

static void add_network(int network, const char *bridge) {
  network_run(NETWORK_BRIDGE, "ip link add %s up type bridge", bridge);
  for (int host = 0; host < host_count; host++) {
    network_run(NETWORK_BRIDGE,
                "ip link add %s up master %s type veth peer name eth%d netns /proc/%d/fd/%d",
                port_name(host, network), bridge, network, getpid(), namespaces[1 + host]);
    network_run(host,
                "ip link set lo up && ip address add 10.77.%d.%d/24 dev eth%d && "
                "ip link set eth%d up",
                network, host + 1, network, network);
  }
  /* The kernel tells the bridge of a port's carrier up to a second late, unless it is asked. */
  for (int host = 0; host < host_count; host++) {
    network_run(NETWORK_BRIDGE, "until ip link show %s | grep -q 'state UP'; do :; done",
                port_name(host, network));
    network_run(host, "until ip link show eth%d | grep -q 'state UP'; do :; done", network);
  }
}

void network_create(int hosts) {
  cr_assert(hosts <= NETWORK_MOST_HOSTS);
  const char *reason = network_unavailable_reason();
  if (reason) cr_skip_test("%s", reason);
  for (int i = 0; i <= hosts; i++) {
    cr_assert(unshare(CLONE_NEWNET) == 0);
    namespaces[i] = current_namespace();
  }
  host_count = hosts;
  network_enter(NETWORK_BRIDGE);
  network_run(NETWORK_BRIDGE, "ip link set lo up");
  add_network(0, "switch");
}

void network_add(int network) {
  char bridge[32];
  snprintf(bridge, sizeof bridge, "switch%d", network);
  add_network(network, bridge);
}

#define SHAPE "tc qdisc replace dev %s root tbf rate %dmbit burst %dkb latency 20ms"

void network_shape_interface(int host, int network, int megabits_a_second, int burst_kib) {
  char name[32];
  snprintf(name, sizeof name, "eth%d", network);
  network_run(host, SHAPE, name, megabits_a_second, burst_kib);
  network_run(NETWORK_BRIDGE, SHAPE, port_name(host, network), megabits_a_second, burst_kib);
}

void network_shape(int host, int megabits_a_second) {
  network_shape_interface(host, 0, megabits_a_second, 256);
}

double network_bytes_sent(int network) {
  char name[32];
  snprintf(name, sizeof name, "eth%d:", network);
  FILE *table = fopen("/proc/thread-self/net/dev", "re");
  CHECK(table);
  double bytes = -1;
  for (char line[256]; fgets(line, sizeof line, table);)
    if (strstr(line, name)) sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %lf", &bytes);
  fclose(table);
  CHECK(bytes >= 0);
  return bytes;
}

/* The rules are on the bridge: a host that drops its own packets is told so, and is not silent. */
void network_cut(int host) {
  network_run(NETWORK_BRIDGE,
              "nft 'table bridge cut%d { chain cut { type filter hook forward priority 0; "
              "iifname port%d drop; oifname port%d drop; }; }'",
              host, host, host);
}

void network_restore(int host) {
  network_run(NETWORK_BRIDGE, "nft delete table bridge cut%d", host);
}

void network_place(test_rank *self) {
  network_enter(self->hosts[self->rank] - 'a');
  setenv("MASTER_ADDR", network_address(self->hosts[0] - 'a'), 1);
  unsetenv("PLAIT_HOST");
}

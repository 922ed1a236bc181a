/* Builds a test's network with ip, tc and nft, and holds its namespaces by descriptor. */
#include "support/namespaces.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The bridge's comes first. */
static int namespaces[1 + NETWORK_MOST_HOSTS];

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

void network_create(int hosts) {
  cr_assert(hosts <= NETWORK_MOST_HOSTS);
  const char *reason = network_unavailable_reason();
  if (reason) cr_skip_test("%s", reason);
  for (int i = 0; i <= hosts; i++) {
    cr_assert(unshare(CLONE_NEWNET) == 0);
    namespaces[i] = current_namespace();
  }
  network_enter(NETWORK_BRIDGE);
  network_run(NETWORK_BRIDGE, "ip link set lo up && ip link add switch up type bridge");
  for (int host = 0; host < hosts; host++) {
    network_run(NETWORK_BRIDGE,
                "ip link add port%d up master switch type veth peer name eth0 netns /proc/%d/fd/%d",
                host, getpid(), namespaces[1 + host]);
    network_run(host, "ip link set lo up && ip address add %s/24 dev eth0 && ip link set eth0 up",
                network_address(host));
  }
  /* The kernel tells the bridge of a port's carrier up to a second late, unless it is asked. */
  for (int host = 0; host < hosts; host++) {
    network_run(NETWORK_BRIDGE, "until ip link show port%d | grep -q 'state UP'; do :; done", host);
    network_run(host, "until ip link show eth0 | grep -q 'state UP'; do :; done");
  }
}

#define SHAPE "root tbf rate %dmbit burst 256kb latency 20ms"

void network_shape(int host, int megabits_a_second) {
  network_run(host, "tc qdisc replace dev eth0 " SHAPE, megabits_a_second);
  network_run(NETWORK_BRIDGE, "tc qdisc replace dev port%d " SHAPE, host, megabits_a_second);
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

/* Hosts and addresses, on real networks made of namespaces. */
#include <criterion/criterion.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "net/ip.h"
#include "support/communicator.h"
#include "support/namespaces.h"

/* The job's argument has, for each host, all that its ranks must offer, without ports. */
static void expect_addresses(test_rank *self) {
  plait_peer_table peers;
  CHECK_OK(gather(&peers));
  const plait_peer_entry *own = &peers.entries[self->rank];
  char offered[512] = "";
  for (int i = 0; i < own->address_count; i++) {
    plait_address_text text = plait_address_describe(&own->addresses[i]);
    *strrchr(text.text, ':') = '\0';
    size_t used = strlen(offered);
    snprintf(offered + used, sizeof offered - used, "%s%s", i ? " " : "", text.text);
  }
  const char *expected = ((const char *const *)self->argument)[self->hosts[self->rank] - 'a'];
  CHECK_THAT(strcmp(offered, expected) == 0, "it offers \"%s\", not \"%s\"", offered, expected);
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
}

static void run_two_hosts(test_rank_fn prepare, const char *on_a, const char *on_b) {
  const char *const expected[] = {on_a, on_b};
  run_ranks(
      (test_job){
          .size = 4, .hosts = "abab", .prepare = prepare, .argument = expected, .deadline = 20},
      expect_addresses);
}

Test(networks, namespaces_with_one_host_name_are_two_hosts) {
  network_create(2);
  run_two_hosts(network_place, "10.77.0.1", "10.77.0.2");
}

static void need_mounts(void) {
  if (system("unshare --mount true 2>/dev/null") != 0)
    cr_skip_test("a mount namespace needs root, and a / that is a mount point");
}

/* Gives this rank a host name and an /etc/hosts of its own, and the job's master that name. */
static void use_names(test_rank *self, const char *hosts_on_a, const char *hosts_on_b) {
  network_place(self);
  bool on_a = self->hosts[self->rank] == 'a';
  char path[] = "/tmp/plait-hosts.XXXXXX";
  int file = mkstemp(path);
  CHECK(file >= 0 && dprintf(file, "%s\n", on_a ? hosts_on_a : hosts_on_b) > 0);
  CHECK(unshare(CLONE_NEWNS | CLONE_NEWUTS) == 0);
  CHECK(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0);
  CHECK(mount(path, "/etc/hosts", "none", MS_BIND, NULL) == 0 && unlink(path) == 0);
  CHECK(sethostname(on_a ? "node-a" : "node-b", strlen("node-a")) == 0);
  setenv("MASTER_ADDR", "Node-A", 1);
}

static void resolve_own_name_to_loopback(test_rank *self) {
  use_names(self, "127.0.1.1 node-a", "10.77.0.1 node-a\n127.0.1.1 node-b");
}
static void resolve_own_name_to_nothing(test_rank *self) {
  use_names(self, "", "10.77.0.1 node-a");
}

Test(networks, a_hosts_own_name_may_resolve_to_loopback_or_not_at_all) {
  need_mounts();
  network_create(2);
  run_two_hosts(resolve_own_name_to_loopback, "10.77.0.1", "10.77.0.2");
  run_two_hosts(resolve_own_name_to_nothing, "10.77.0.1", "10.77.0.2");
}

static void add_bridge(int host, const char *name, const char *address) {
  network_run(host, "ip link add %s up type bridge && ip address add %s dev %s", name, address,
              name);
}

static void container_bridges_are_not_offered(rendezvous_kind kind) {
  (void)kind;
  network_create(2);
  for (int host = 0; host < 2; host++) add_bridge(host, "docker0", "172.17.0.1/16");
  add_bridge(1, "private0", "192.168.5.1/24");
  run_two_hosts(network_place, "10.77.0.1", "10.77.0.2 192.168.5.1");
}
TEST_RENDEZVOUS(networks, container_bridges_are_not_offered, BY_TCP, by_tcp)
TEST_RENDEZVOUS(networks, container_bridges_are_not_offered, BY_DIRECTORY, by_directory)

static void add_ipv6(void) {
  if (access("/proc/net/if_inet6", F_OK) != 0) cr_skip_test("this kernel has no IPv6");
  for (int host = 0; host < 2; host++)
    network_run(host, "ip address add fd77::%d/64 dev eth0 nodad", host + 1);
}

static void meet_over_ipv6(test_rank *self) {
  network_place(self);
  setenv("MASTER_ADDR", "fd77::1", 1);
}

Test(networks, ipv6_works_beside_ipv4_and_alone) {
  network_create(2);
  add_ipv6();
  run_two_hosts(meet_over_ipv6, "[fd77::1] 10.77.0.1", "[fd77::2] 10.77.0.2");
  run_two_hosts(network_place, "10.77.0.1 [fd77::1]", "10.77.0.2 [fd77::2]");
  for (int host = 0; host < 2; host++) network_run(host, "ip -4 address flush dev eth0");
  run_two_hosts(meet_over_ipv6, "[fd77::1]", "[fd77::2]");
}

static void resolve_to_both_families(test_rank *self) {
  use_names(self, "127.0.1.1 node-a", "fd77::1 node-a\n10.77.0.1 node-a");
}

static void drop_family(const char *family) {
  network_run(NETWORK_BRIDGE,
              "nft 'flush ruleset; table bridge family { chain family { type filter hook forward "
              "priority 0; ether type %s drop; }; }'",
              family);
}

Test(networks, a_name_may_have_a_family_that_leads_nowhere) {
  need_mounts();
  network_create(2);
  add_ipv6();
  drop_family("ip");
  run_two_hosts(resolve_to_both_families, "[fd77::1] 10.77.0.1", "[fd77::2] 10.77.0.2");
  drop_family("ip6");
  run_two_hosts(resolve_to_both_families, "10.77.0.1 [fd77::1]", "10.77.0.2 [fd77::2]");
}

static void check_transports(test_rank *self) {
  CHECK_OK(plait_barrier(self->comm, NULL));
  for (int rank = 0; rank < self->size; rank++) {
    plait_peer_info peer = {.struct_size = sizeof peer};
    CHECK_OK(plait_comm_get_peer(self->comm, rank, &peer));
    bool beside = self->hosts[rank] == self->hosts[self->rank];
    CHECK_CONTAINS(peer.transport, rank == self->rank ? "self" : beside ? "shm" : "tcp");
  }
}

/* A directory gives no hint of which address works. */
Test(networks, a_communicator_finds_the_family_that_works, .fini = rendezvous_end) {
  network_create(2);
  rendezvous_use(BY_DIRECTORY);
  add_ipv6();
  for (int i = 0; i < 2; i++) {
    drop_family(i ? "ip6" : "ip");
    run_communicator((test_job){.size = 4, .hosts = "abab", .prepare = network_place},
                     check_transports);
  }
}

Test(networks, an_interface_or_a_subnet_can_be_named) {
  network_create(2);
  for (int host = 0; host < 2; host++) {
    network_run(host, "ip address add 10.88.0.%d/24 dev eth0", host + 1);
    add_bridge(host, "other0", host ? "10.99.0.2/24" : "10.99.0.1/24");
  }
  setenv("PLAIT_INTERFACE", " ETH0\n", 1);
  run_two_hosts(network_place, "10.77.0.1 10.88.0.1", "10.77.0.2 10.88.0.2");
  setenv("PLAIT_INTERFACE", "ib0, 10.80.0.0/12", 1);
  run_two_hosts(network_place, "10.88.0.1", "10.88.0.2");
}

static void gather_behind_a_firewall(test_rank *self) {
  setenv("MASTER_PORT", "5001", 1);
  for (int i = 0; i < 2; i++) gather_and_check(self);
}

Test(networks, a_range_of_ports_holds_every_listener) {
  network_create(2);
  for (int host = 0; host < 2; host++)
    network_run(host,
                "nft 'table inet wall { chain wall { type filter hook input priority 0; "
                "tcp flags syn / syn,ack tcp dport != 5000-5004 drop; }; }'");
  setenv("PLAIT_PORTS", "5000-5004", 1);
  run_ranks((test_job){.size = 4, .hosts = "abab", .prepare = network_place, .deadline = 20},
            gather_behind_a_firewall);
}

static int32_t check_listeners(void *allowed) {
  network_run(0, "! ss -Hltn | grep -v '%s'", (const char *)allowed);
  return 0;
}

/* The job's argument matches the lines that `ss` may print once start-up is over. */
static void watch_listeners(test_rank *self) {
  plait_config config;
  plait_config_init(&config);
  if (self->rank == 0) config.interrupted = check_listeners;
  config.interrupted_user = " 127.0.0.1:";
  network_enter(0);
  plait_peer_table peers;
  CHECK_OK(gather_with(&config, &peers));
  check_listeners((void *)self->argument);
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
}

Test(networks, a_job_on_one_host_listens_on_no_outside_address) {
  network_create(1);
  run_ranks((test_job){.size = 3, .argument = "nothing"}, watch_listeners);
  run_ranks((test_job){.size = 3, .transport = "tcp", .argument = " 127.0.0.1:"}, watch_listeners);
  run_ranks((test_job){.size = 3, .hosts = "abb", .argument = " 127.0.0.1:"}, watch_listeners);
}

static void run_rank_1_as_nobody(test_rank *self) {
  unsetenv("PLAIT_HOST");
  if (self->rank == 1) CHECK(seteuid(NOBODY) == 0);
  gather_and_check(self);
  CHECK(seteuid(0) == 0);
}

Test(networks, another_user_is_another_host) {
  need_another_user();
  run_ranks((test_job){.size = 2, .hosts = "ab"}, run_rank_1_as_nobody);
}

static void expect_no_address(test_rank *self) {
  plait_peer_table peers;
  if (self->rank == 1)
    CHECK_FAILS(gather(&peers), PLAIT_ERR_SYSTEM, "several hosts", "no address");
  else
    CHECK_FAILS(gather(&peers), PLAIT_ERR_PEER_LOST, "rank 1");
}

Test(networks, a_host_without_an_address_says_so, .fini = rendezvous_end) {
  network_create(2);
  rendezvous_use(BY_DIRECTORY);
  network_run(1, "ip address flush dev eth0");
  run_ranks((test_job){.size = 2, .hosts = "ab", .prepare = network_place}, expect_no_address);
}

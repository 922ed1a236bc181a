/* Hosts that are joined by several networks. The tests count the bytes that each interface sends,
 * and bench/rails measures the speed. The ranks always meet over eth0, so a link starts there. */
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/namespaces.h"
#include "support/resources.h"
#include "support/socket_bytes.h"

enum { MOST_NETWORKS = 3, LONG = 1 << 19, MOST_DESCRIPTORS = 256 };

static int network_count;

/* 0 leaves a network unshaped. The links are slow enough for a busy machine to fill them, and their
 * bursts so short that a pause between two calls does not make a slow one fast. */
static void shape(int hosts, const int megabits[MOST_NETWORKS]) {
  for (int network = 0; network < network_count; network++)
    for (int host = 0; host < hosts && megabits[network]; host++)
      network_shape_interface(host, network, megabits[network], 32);
}

static void create_networks(int hosts, int networks) {
  need_tcp_counters(); /* by which plait measures the rails */
  network_create(hosts);
  for (network_count = 1; network_count < networks; network_count++) network_add(network_count);
}

static test_job on_hosts(const char *hosts) {
  return (test_job){.size = (int)strlen(hosts), .hosts = hosts, .prepare = network_place};
}

/* ---- Shares ---- */

/* As check_call, for the three kinds that are repeated here, in a fraction of its time. */
static void make_call(test_rank *self, test_call call) {
  static int32_t in[LONG], out[LONG], round;
  round++;
  int size = self->size, from = call.kind == BROADCAST ? call.root : (self->rank + size - 1) % size;
  for (int32_t i = 0; i < call.count; i++) in[i] = i + round + self->rank;
  const DLTensor *input = VECTOR(in, INT32, call.count), *output = VECTOR(out, INT32, call.count);
  plait_request *send = NULL;
  if (call.kind == ALLREDUCE) {
    CHECK_OK(plait_allreduce(self->comm, input, output, plait_reduction_find("sum"), NULL));
  } else if (call.kind == BROADCAST) {
    if (self->rank == call.root) memcpy(out, in, sizeof out);
    CHECK_OK(plait_broadcast(self->comm, output, call.root, NULL));
  } else {
    CHECK_OK(plait_send(self->comm, input, (self->rank + 1) % size, 0, &send));
    CHECK_OK(plait_recv(self->comm, output, from, 0, NULL));
    CHECK_OK(plait_wait(send));
  }
  for (int32_t i = 0; i < call.count; i++)
    CHECK(out[i] ==
          (call.kind == ALLREDUCE ? size * (i + round) + size * (size - 1) / 2 : i + round + from));
}

/* The fraction of this host's bytes that a network carries, during some calls. */
static double share_of(test_rank *self, int network, test_call call, int calls) {
  double sent[MOST_NETWORKS] = {0}, total = 0;
  for (int i = 0; i < network_count; i++) sent[i] = -network_bytes_sent(i);
  ranks_meet(self->size);
  for (int i = 0; i < calls; i++) make_call(self, call);
  ranks_meet(self->size);
  for (int i = 0; i < network_count; i++) total += sent[i] += network_bytes_sent(i);
  return sent[network] / total;
}

/* Repeats a call until the network's share has been in a range three times in a row, on every host
 * that sends its data. Rails join in the background, so there is no telling how soon that is. */
static void await_share(test_rank *self, int network, test_call call, double least, double most) {
  atomic_int *misses = self->shared;
  bool sends = call.kind != BROADCAST || self->rank == call.root;
  double deadline = test_seconds() + 30;
  for (int in_a_row = 0; in_a_row < 3;) {
    int before = *misses;
    double share = share_of(self, network, call, call.count < LONG ? 50 : 1);
    bool missed = sends && (share < least || share > most);
    CHECK_THAT(!missed || test_seconds() < deadline, "eth%d carries %.3f of a %s, not %g to %g",
               network, share, call_names[call.kind], least, most);
    *misses += missed;
    ranks_meet(self->size);
    in_a_row = *misses == before ? in_a_row + 1 : 0;
  }
}

static const test_call long_allreduce = {.count = LONG}, short_allreduce = {.count = 256},
                       long_messages = {.kind = RING_SEND_RECV, .count = LONG};

static plait_counters counters_of(const test_rank *self) {
  plait_counters counters = {.struct_size = sizeof counters};
  CHECK_OK(plait_comm_get_counters(self->comm, &counters));
  return counters;
}

static void share_equally(test_rank *self) {
  /* In the first, the rank that dials the rails only receives. */
  for (int root = 0; root < 2; root++)
    await_share(self, 1, (test_call){.kind = BROADCAST, .count = LONG, .root = root}, 0.4, 0.6);
  await_share(self, 1, long_allreduce, 0.4, 0.6);
  await_share(self, 1, long_messages, 0.4, 0.6);
  plait_counters before = counters_of(self);
  make_call(self, long_allreduce);
  CHECK_EQUAL(counters_of(self).bytes_sent - before.bytes_sent, LONG * sizeof(float));
  CHECK_EQUAL(counters_of(self).bytes_received - before.bytes_received, LONG * sizeof(float));
}

Test(rails, equal_networks_carry_equal_shares) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){200, 200});
  run_communicator(on_hosts("ab"), share_equally);
}

static void follow_the_speeds(test_rank *self) {
  await_share(self, 0, long_allreduce, 0.04, 0.12);
  await_share(self, 0, short_allreduce, 0, 0.01);
  if (self->rank == 0) shape(2, (int[MOST_NETWORKS]){150, 50});
  await_share(self, 0, long_allreduce, 0.68, 0.85);
}

Test(rails, shares_follow_the_speeds_as_they_change) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){15, 150});
  run_communicator(on_hosts("ab"), follow_the_speeds);
}

static void leave_the_slow_port(test_rank *self) {
  await_share(self, 0, short_allreduce, 0, 0.01);
  await_share(self, 0, long_allreduce, 0, 0.001);
  /* A later link does not even start there. */
  double share = share_of(self, 0, long_messages, 1);
  CHECK_THAT(share < 0.25, "the slow port carries %.3f of a new link's bytes", share);
}

Test(rails, a_slow_port_that_answers_first_carries_neither_short_nor_long_messages) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){4, 400});
  run_communicator(on_hosts("ab"), leave_the_slow_port);
}

static void make_every_call(test_rank *self) {
  for (int network = 0; network < network_count; network++) {
    await_share(self, network, long_allreduce, 0.1, 1);
    await_share(self, network, long_messages, 0.1, 1);
  }
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    check_call(self->comm, (test_call){.kind = kind, .count = 30001, .root = self->size - 1});
  for (uint64_t seed = 0; seed < 15; seed++)
    check_call(self->comm, random_call(self->comm, seed, 400000));
}

Test(rails, every_call_works_on_three_networks) {
  create_networks(3, 3);
  shape(3, (int[MOST_NETWORKS]){200, 200, 200});
  run_communicator(on_hosts("abca"), make_every_call);
}

Test(rails, every_call_works_under_tls) {
#ifndef PLAIT_HAVE_OPENSSL
  cr_skip_test("plait was built without OpenSSL");
#endif
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){200, 200});
  test_job job = on_hosts("ab");
  job.environment = (const char *const[]){"PLAIT_SECRET=sesame", "PLAIT_TLS=1", NULL};
  run_communicator(job, make_every_call);
}

/* ---- Which addresses are rails ---- */

/* The network of a connected socket's own address, or -1. */
static int network_of(int descriptor) {
  struct sockaddr_in address = {0};
  if (getpeername(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
      address.sin_family != AF_INET ||
      getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
    return -1;
  return (int)(ntohl(address.sin_addr.s_addr) >> 8 & 255);
}

/* Of this process, on any network but the first. */
static int count_further_connections(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
    count += network_of(descriptor) > 0;
  return count;
}

/* For far longer than rails take to join, only eth0 carries data. */
static void keep_to_eth0(test_rank *self) {
  for (int round = 0; round < 8; round++) {
    CHECK(share_of(self, 0, long_allreduce, 1) > 0.99);
    test_sleep(0.05);
  }
}

static void place_with_log(test_rank *self) {
  network_place(self);
  setenv("PLAIT_LOG", "info", 1);
  FILE *log = tmpfile();
  CHECK(log && dup2(fileno(log), STDERR_FILENO) >= 0);
}

static const char *logged(void) {
  static char text[1 << 14];
  CHECK(pread(STDERR_FILENO, text, sizeof text - 1, 0) > 0);
  return text;
}

static void keep_to_the_list(test_rank *self) {
  await_share(self, 2, long_allreduce, 0.2, 0.8);
  CHECK_THAT(network_bytes_sent(1) < 4096, "eth1 sent %g bytes", network_bytes_sent(1));
  CHECK_CONTAINS(logged(), "skips \"ib7\" in PLAIT_INTERFACE");
  CHECK(!strstr(logged(), "skips \"ETH0") && !strstr(logged(), "skips \"10."));
}

static void limit_one_host(test_rank *self) {
  network_place(self);
  if (self->rank == *(const int *)self->argument) setenv("PLAIT_INTERFACE", "eth0", 1);
}

Test(rails, the_list_of_interfaces_limits_them) {
  create_networks(2, 3);
  shape(2, (int[MOST_NETWORKS]){200, 200, 200});
  test_job job = on_hosts("ab");
  job.prepare = place_with_log;
  job.environment = (const char *const[]){"PLAIT_INTERFACE=ETH0, ib7,10.77.2.0/24", NULL};
  run_communicator(job, keep_to_the_list);
  for (int rank = 0; rank < 2; rank++) {
    job = on_hosts("ab");
    job.prepare = limit_one_host;
    job.argument = &rank;
    run_communicator(job, keep_to_eth0);
  }
}

static void open_no_further_connection(test_rank *self) {
  keep_to_eth0(self);
  CHECK_EQUAL(count_further_connections(), 0);
  CHECK(!strstr(logged(), "measured"));
}

Test(rails, addresses_and_routes_of_one_interface_are_one_rail) {
  create_networks(2, 1);
  for (int host = 0; host < 2; host++)
    network_run(host, "ip address add 10.77.5.%d/24 dev eth0", host + 1);
  /* Each host has another interface, to which the other's route leads through eth0. */
  for (int host = 0; host < 2; host++)
    network_run(host,
                "ip link add other up type bridge && ip address add 10.77.%d.1/24 dev other && "
                "ip route add default via 10.77.0.%d",
                6 + host, 2 - host);
  test_job job = on_hosts("ab");
  job.prepare = place_with_log;
  run_communicator(job, open_no_further_connection);
}

static void filter(int host, int network, const char *rule) {
  network_run(host,
              "nft 'table inet wall%d { chain in { type filter hook input priority 0; "
              "iifname eth%d %s; }; }'",
              network, network, rule);
}

static void use_eth2_too(test_rank *self) { await_share(self, 2, long_allreduce, 0.2, 0.8); }

Test(rails, addresses_that_lead_nowhere_are_left_out) {
  create_networks(2, 3);
  shape(2, (int[MOST_NETWORKS]){200, 0, 200});
  for (int host = 0; host < 2; host++)
    network_run(host,
                "ip link add docker0 up type bridge && ip address add 172.17.0.1/16 dev docker0 && "
                "ip link add private up type bridge && ip address add 192.168.5.%d/24 dev private",
                host + 1);
  filter(0, 1, "drop");
  /* A call that waited for a dial to give up would time out. */
  test_job job = on_hosts("ab");
  job.timeout = 3;
  run_communicator(job, use_eth2_too);
  filter(0, 2, "meta l4proto tcp reject with tcp reset");
  run_communicator(job, keep_to_eth0);
}

static void await_long_packets(test_rank *self) {
  keep_to_eth0(self);
  CHECK(!strstr(logged(), "Mbit/s to 10.77.1."));
  ranks_meet(self->size);
  network_run(self->rank, "nft delete table inet wall1");
  await_share(self, 1, long_allreduce, 0.2, 0.8);
}

Test(rails, a_network_is_left_out_until_it_has_delivered_long_packets) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){200, 200});
  for (int host = 0; host < 2; host++) filter(host, 1, "meta length > 600 drop");
  test_job job = on_hosts("ab");
  job.prepare = place_with_log;
  run_communicator(job, await_long_packets);
}

static void limit_descriptors(test_rank *self) {
  network_place(self);
  if (self->rank == *(const int *)self->argument)
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 40}) == 0);
}

static void keep_no_further_connection(test_rank *self) {
  for (int round = 0; round < 8; round++) test_sleep(0.05), make_call(self, long_allreduce);
  await_share(self, 0, long_allreduce, 0.99, 1);
  if (self->rank == *(const int *)self->argument) CHECK_EQUAL(count_further_connections(), 0);
}

Test(rails, a_rank_that_is_short_of_descriptors_does_without) {
  create_networks(2, 2);
  for (int rank = 0; rank < 2; rank++) {
    test_job job = on_hosts("ab");
    job.prepare = limit_descriptors;
    job.argument = &rank;
    run_communicator(job, keep_no_further_connection);
  }
}

/* ---- Faults ---- */

/* Starts a call that takes seconds, and returns once eth1 has carried a part of it. */
static prepared_call *start_striped_call(test_rank *self, call_kind kind, plait_request **request) {
  await_share(self, 1, (test_call){.kind = kind, .count = LONG}, 0.2, 0.8);
  if (self->rank == 0) shape(2, (int[MOST_NETWORKS]){4, 4});
  prepared_call *call = call_prepare(self->comm, (test_call){.kind = kind, .count = 2 * LONG});
  ranks_meet(self->size);
  double before = network_bytes_sent(1);
  CHECK_OK(call_issue(call, request));
  while (self->rank == 0 && network_bytes_sent(1) < before + 50000) test_sleep(0.001);
  ranks_meet(self->size);
  return call;
}

typedef struct {
  call_kind kind;
  const char *rule; /* of host 0's firewall, for eth1 */
} rail_fault;

static void lose_a_rail(test_rank *self) {
  const rail_fault *fault = self->argument;
  plait_request *request;
  prepared_call *call = start_striped_call(self, fault->kind, &request);
  if (self->rank == 0) filter(0, 1, fault->rule);
  plait_status status = call_finish(call, plait_wait(request));
  /* The root of a broadcast is done if the sockets' buffers take it all, and then learns later. */
  if (status == PLAIT_OK && fault->kind == BROADCAST && self->rank == 0)
    status = plait_barrier(self->comm, NULL);
  CHECK_FAILS(status, PLAIT_ERR_PEER_LOST, "was reset");
  CHECK_EQUAL(failed_ranks(self->comm), 0);
  if (self->rank == 0) shape(2, (int[MOST_NETWORKS]){200, 200});
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  replace_communicator(self, survivors);
  CHECK_EQUAL(plait_comm_size(self->comm), self->size);
  make_call(self, long_allreduce);
  check_every_kind(self->comm, 0);
}

static void run_with_fault(rail_fault fault) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){200, 200});
  test_job job = on_hosts("ab");
  job.environment = (const char *const[]){"PLAIT_KEEPALIVE=3", NULL};
  job.argument = &fault;
  run_communicator(job, lose_a_rail);
}

Test(rails, a_reset_of_one_rail_is_named_and_a_shrink_keeps_every_rank) {
  run_with_fault((rail_fault){ALLREDUCE, "meta l4proto tcp reject with tcp reset"});
}

Test(rails, a_rail_that_goes_silent_ends_the_call_likewise) {
  run_with_fault((rail_fault){BROADCAST, "drop"});
}

static void open_a_link_after_losing_the_fast_network(test_rank *self) {
  await_share(self, 1, long_allreduce, 0.7, 1);
  if (self->rank == 0) filter(0, 1, "meta l4proto tcp reject with tcp reset");
  ranks_meet(self->size);
  CHECK(share_of(self, 0, (test_call){.kind = RING_SEND_RECV, .count = 50000}, 1) > 0.9);
}

Test(rails, a_new_link_does_without_a_network_that_has_begun_to_refuse) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){20, 200});
  run_communicator(on_hosts("ab"), open_a_link_after_losing_the_fast_network);
}

static void die_in_a_call(test_rank *self) {
  plait_request *request;
  prepared_call *call = start_striped_call(self, ALLREDUCE, &request);
  if (self->rank == 1) raise(SIGKILL);
  CHECK_FAILS(call_finish(call, plait_wait(request)), PLAIT_ERR_PEER_LOST, "rank 1 (", "is lost");
  CHECK_EQUAL(failed_ranks(self->comm), 1 << 1);
}

Test(rails, a_death_in_a_striped_message_is_named) {
  create_networks(2, 2);
  shape(2, (int[MOST_NETWORKS]){200, 200});
  test_job job = on_hosts("ab");
  job.dying = 1 << 1;
  run_communicator(job, die_in_a_call);
}

/* Hosts that are network namespaces, which plait tells apart by itself. */
#include <criterion/criterion.h>
#include <string.h>

#include "support/calls.h"
#include "support/namespaces.h"

static void run_on_hosts(const char *hosts, test_rank_fn body) {
  run_communicator((test_job){.size = (int)strlen(hosts), .hosts = hosts, .prepare = network_place},
                   body);
}

static void make_every_call(test_rank *self) {
  for (int rank = 0; rank < self->size; rank++) {
    plait_peer_info peer = peer_of(self->comm, rank);
    bool near = self->hosts[rank] == self->hosts[self->rank];
    CHECK_EQUAL(peer.host, self->hosts[rank] - 'a');
    CHECK_CONTAINS(peer.transport, rank == self->rank ? "self" : near ? "shm" : "tcp");
  }
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    check_call(self->comm, (test_call){.kind = kind, .count = 70001, .root = self->size - 1});
  for (uint64_t seed = 0; seed < 60; seed++)
    check_call(self->comm, random_call(self->comm, seed, 30000));
}

Test(namespaces, every_call_works_across_fast_and_slow_links) {
  network_create(4);
  network_shape(1, 1000);
  network_shape(2, 300);
  run_on_hosts("aabbccdd", make_every_call);
  run_on_hosts("abcabda", make_every_call);
  run_on_hosts("abbbbc", make_every_call);
}

/* In tensors of `count` elements, the most that any of three hosts with two ranks must send. */
static void measure_traffic(test_rank *self) {
  enum { COUNT = 1 << 19 };
  const double least[CALL_KINDS] = {[ALLREDUCE] = 4.0 / 3, [BROADCAST] = 1,      [REDUCE] = 1,
                                    [ALLGATHER] = 4,       [REDUCE_SCATTER] = 4, [ALLTOALL] = 8};
  for (call_kind kind = 0; kind < CALL_KINDS; kind++) {
    if (least[kind] == 0) continue;
    double before = network_bytes_sent(0);
    ranks_meet(self->size);
    check_call(self->comm, (test_call){.kind = kind, .count = COUNT, .root = 4});
    ranks_meet(self->size);
    double sent = (network_bytes_sent(0) - before) / (COUNT * sizeof(float));
    CHECK_THAT(sent < 1.6 * least[kind], "its host sent %g tensors, where %g would do", sent,
               least[kind]);
  }
}

Test(namespaces, the_ranks_of_a_host_share_what_crosses_its_link) {
  network_create(3);
  run_on_hosts("abcabc", measure_traffic);
}

static void ride_out_an_outage(test_rank *self) {
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  if (self->rank == 0) network_cut(1);
  ranks_meet(self->size);
  prepared_call *call = call_prepare(self->comm, (test_call){.count = 300000});
  plait_request *request;
  CHECK_OK(call_issue(call, &request));
  CHECK(!plait_wait_for(request, 0.3));
  ranks_meet(self->size);
  if (self->rank == 0) network_restore(1);
  CHECK_OK(call_finish(call, plait_wait(request)));
}

Test(namespaces, a_short_outage_only_delays_a_call) {
  network_create(2);
  run_on_hosts("aabb", ride_out_an_outage);
}

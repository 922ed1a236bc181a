/* PLAIT_KEEPALIVE decides how long an outage may last, and how soon a vanished host is named. */
#include <criterion/criterion.h>

#include "support/calls.h"
#include "support/namespaces.h"

static void run_with(const char *setting, test_rank_fn body, const void *argument) {
  network_create(2);
  run_communicator((test_job){.size = 4,
                              .hosts = "aabb",
                              .prepare = network_place,
                              .environment = (const char *const[]){setting, NULL},
                              .deadline = 100,
                              .argument = argument},
                   body);
}

static void cut_the_network(test_rank *self) {
  ranks_meet(self->size);
  if (self->rank == 0) network_cut(1);
  ranks_meet(self->size);
}

static void call_in_an_outage(test_rank *self) {
  bool has_links = self->argument == NULL;
  if (has_links) check_every_kind(self->comm, 0);
  cut_the_network(self);
  /* A host that has lost the other's hardware address soon tells a dial that there is no route.
   * One rank sees to that, since two flushes at once would try to delete the same entry. */
  for (int host = 0; host < 2 && self->rank == 0 && !has_links; host++)
    network_run(host, "ip neighbour flush all");
  ranks_meet(self->size);
  prepared_call *calls[] = {call_prepare(self->comm, (test_call){.count = 300000}),
                            call_prepare(self->comm, (test_call){.kind = RING_SEND_RECV})};
  plait_request *requests[2];
  for (int i = 0; i < 2; i++) CHECK_OK(call_issue(calls[i], &requests[i]));
  CHECK(!plait_wait_for(requests[0], 30));
  ranks_meet(self->size);
  if (self->rank == 0) network_restore(1);
  for (int i = 0; i < 2; i++) CHECK_OK(call_finish(calls[i], plait_wait(requests[i])));
  check_every_kind(self->comm, 1);
}

Test(keepalive, an_outage_of_30_seconds_only_delays_a_call, .timeout = 120) {
  run_with("PLAIT_KEEPALIVE=75", call_in_an_outage, NULL);
}

Test(keepalive, an_outage_of_30_seconds_only_delays_a_call_that_must_dial, .timeout = 120) {
  run_with("PLAIT_KEEPALIVE=75", call_in_an_outage, "without links");
}

static void lose_a_host(test_rank *self) {
  check_every_kind(self->comm, 0);
  cut_the_network(self);
  double cut = test_seconds();
  if (self->argument)
    while (!plait_comm_error(self->comm)) test_sleep(0.01);
  CHECK_FAILS(plait_barrier(self->comm, NULL), PLAIT_ERR_PEER_LOST, "rank ");
  CHECK_THAT(test_seconds() - cut < 10, "it took %g s", test_seconds() - cut);
  uint64_t other_host = self->rank < 2 ? 0xc : 0x3, failed = failed_ranks(self->comm);
  CHECK_THAT(failed && !(failed & ~other_host), "%s", plait_comm_error(self->comm));
}

Test(keepalive, a_short_one_names_a_vanished_host_sooner_in_a_call, .timeout = 120) {
  run_with("PLAIT_KEEPALIVE=4", lose_a_host, NULL);
}

Test(keepalive, a_short_one_names_a_vanished_host_sooner_between_calls, .timeout = 120) {
  run_with("PLAIT_KEEPALIVE=4", lose_a_host, "idle");
}

/* A rank that runs out of descriptors is named in a prompt error, whichever end of a link it is. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failures/checks.h"

enum { LIMIT = 128 };

typedef struct {
  int rank;  /* the one that runs out */
  int spare; /* the descriptors that it has left */
  bool sends;
} shortage;

static void call_with_few_descriptors(test_rank *self) {
  const shortage *plan = self->argument;
  int held[LIMIT + 1] = {0}, count = 0;
  /* Both ranks dial a control connection, and the later one would take a spare descriptor. */
  test_sleep(0.05);
  if (self->rank == plan->rank) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    while ((held[count] = open("/dev/null", O_RDONLY)) >= 0) count++;
    CHECK(count >= plan->spare);
    for (int i = 0; i < plan->spare; i++) close(held[--count]);
  }
  ranks_meet(self->size);
  /* The rank that is short calls only if it must dial. Otherwise its control thread must notice. */
  DLTensor *nothing = VECTOR(NULL, INT32, 0);
  plait_status status = PLAIT_OK;
  if (self->rank != plan->rank && plan->sends)
    status = plait_send(self->comm, nothing, plan->rank, 0, NULL);
  if (!plan->sends && (self->rank != plan->rank || plan->rank == 1))
    status = plait_barrier(self->comm, NULL);
  ranks_meet(self->size);
  while (count > 0) close(held[--count]);
  char name[32];
  snprintf(name, sizeof name, "rank %d (", plan->rank);
  CHECK_FAILS(status == PLAIT_OK ? plait_barrier(self->comm, NULL) : status, PLAIT_ERR_SYSTEM, name,
              "ulimit -n");
  CHECK_EQUAL(failed_ranks(self->comm), 0);

  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  replace_communicator(self, survivors);
  CHECK_EQUAL(plait_comm_size(self->comm), self->size);
  check_every_kind(self->comm, 0);
}

static void run_short(const char *transport, shortage plan) {
  run_communicator((test_job){.size = 2, .transport = transport, .argument = &plan},
                   call_with_few_descriptors);
}

Test(descriptors, a_rank_that_cannot_accept_a_link_is_named) {
  run_short("tcp", (shortage){.rank = 0});
  run_short("auto", (shortage){.rank = 0, .sends = true});
}

Test(descriptors, a_rank_that_can_accept_a_link_but_not_its_memory_is_named) {
  run_short("auto", (shortage){.rank = 0, .spare = 1});
}

Test(descriptors, a_rank_that_cannot_dial_or_be_asked_to_is_named) {
  for (int spare = 0; spare < 2; spare++) run_short("auto", (shortage){.rank = 1, .spare = spare});
  run_short("tcp", (shortage){.rank = 1, .sends = true});
  run_short("auto", (shortage){.rank = 1, .spare = 1, .sends = true});
}

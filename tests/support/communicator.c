/* Makes a rank's communicator, and proves afterwards that it left nothing behind. */
#include "support/communicator.h"

#include "support/resources.h"

/* The ranks inherit it through fork. */
static test_rank_fn inner_body;

static void with_communicator(test_rank *self) {
  test_resources before = held_resources();
  rank_case("create");
  CHECK_OK(plait_comm_create(NULL, &self->comm));
  CHECK_EQUAL(plait_comm_rank(self->comm), self->rank);
  CHECK_EQUAL(plait_comm_size(self->comm), self->size);
  rank_case("body");
  inner_body(self);
  rank_case("destroy");
  CHECK_OK(plait_comm_destroy(self->comm));
  check_resources(before);
}

running_job *start_communicator(test_job job, test_rank_fn body) {
  inner_body = body;
  return start_ranks(job, with_communicator);
}

void run_communicator(test_job job, test_rank_fn body) {
  finish_ranks(start_communicator(job, body));
}

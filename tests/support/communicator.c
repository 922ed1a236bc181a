/* Makes a rank's communicator, and proves afterwards that it left nothing behind. */
#include "support/communicator.h"

#include <malloc.h>

#include "support/resources.h"

/* The ranks inherit it through fork. */
static test_rank_fn inner_body;

static void with_communicator(test_rank *self) {
  /* Fresh pages for every tensor would take most of the tests' time. */
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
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

void run_on_each_transport(test_job job, test_rank_fn body) {
  job.transport = "tcp";
  run_communicator(job, body);
  job.transport = "auto";
  run_communicator(job, body);
  char hosts[TEST_MOST_RANKS + 1] = "";
  for (int rank = 0; rank < job.size; rank++) hosts[rank] = "ab"[rank % 2];
  job.hosts = hosts;
  run_communicator(job, body);
}

plait_peer_info peer_of(const plait_comm *comm, int rank) {
  plait_peer_info info = {.struct_size = sizeof info};
  CHECK_OK(plait_comm_get_peer(comm, rank, &info));
  return info;
}

void replace_communicator(test_rank *self, plait_comm *next) {
  CHECK_OK(plait_comm_destroy(self->comm));
  self->comm = next;
}

uint64_t failed_ranks(const plait_comm *comm) {
  int32_t ranks[TEST_MOST_RANKS];
  int32_t count = plait_comm_failed_ranks(comm, ranks, TEST_MOST_RANKS);
  CHECK_EQUAL(plait_comm_failed_ranks(comm, NULL, 0), count);
  uint64_t mask = 0;
  for (int i = 0; i < count; i++) {
    CHECK(i == 0 || ranks[i - 1] < ranks[i]);
    mask |= UINT64_C(1) << ranks[i];
  }
  return mask;
}

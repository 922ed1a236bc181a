/* Every collective gives the documented bits at every size and on every arrangement of hosts. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "simulator/checked_call.h"

TestSuite(simulated_collectives, .timeout = 600);

typedef enum { ONE_HOST, HOST_EACH, EQUAL_HOSTS, ROUND_ROBIN, UNEQUAL_HOSTS, LAYOUT_COUNT } layout;

static uint64_t *deal_hosts(int32_t size, layout kind, uint64_t seed) {
  uint64_t *hosts = malloc((size_t)size * sizeof *hosts), width = 2 + seed % 7;
  for (uint64_t rank = 0; rank < (uint64_t)size; rank++) {
    const uint64_t by_layout[] = {0, rank, rank / width, rank % width,
                                  (uint64_t)__builtin_ctzll(plait_hash(seed, rank) >> 8 | 64)};
    hosts[rank] = by_layout[kind];
  }
  return hosts;
}

/* The calls are queued together, so that quick ranks run ahead of slow ones. */
static void run_every_collective(simulated_job *job, int64_t flat, int64_t block, arithmetic how) {
  checked_call *calls[PLAIT_COLLECTIVE_COUNT];
  for (plait_collective c = PLAIT_BARRIER; c < PLAIT_COLLECTIVE_COUNT; c++) {
    call_options options =
        call_options_random(job, c, plait_collective_has_blocks(c) ? block : flat);
    options.arithmetic = how;
    options.uneven &= c != PLAIT_ALLTOALL || job->options.size <= 70;
    calls[c] = checked_call_start(job, options, -1);
  }
  job_run(job, PLAIT_NEVER);
  for (plait_collective c = PLAIT_BARRIER; c < PLAIT_COLLECTIVE_COUNT; c++) {
    for (int32_t rank = 0; rank < job->options.size; rank++)
      if (checked_call_outcome(calls[c], rank) != PLAIT_OK)
        cr_assert_fail("%s", job->ranks[rank].comm.control.error.message);
    checked_call_free(calls[c]);
  }
  job_forget_requests(job);
}

/* Some ranks send and receive in one call, and some in two. */
static void pass_round_the_ring(simulated_job *job, int64_t length) {
  int32_t size = job->options.size, *senders = calloc((size_t)size, sizeof *senders);
  int32_t *values = calloc(2 * (size_t)(size * length), sizeof *values),
          *got = values + size * length;
  for (int32_t i = 0; i < size * length; i++) values[i] = i;
  for (int32_t rank = 0; rank < size; rank++) {
    DLTensor in = {values + rank * length, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, NULL, 0},
             out = in;
    out.data = got + rank * length;
    plait_p2p_call send = {.kind = PLAIT_SEND, .rank = (rank + 1) % size};
    plait_p2p_call receive = {
        .kind = PLAIT_RECV, .rank = PLAIT_ANY_SOURCE, .sender = &senders[rank]};
    if (job_random(job, 2)) {
      job_sendrecv(job, rank, &in, send, &out, receive);
    } else {
      job_p2p(job, rank, &in, send);
      job_p2p(job, rank, &out, receive);
    }
  }
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < size; rank++) {
    int32_t from = (rank + size - 1) % size;
    const plait_request *first = job->ranks[rank].requests[0];
    if (!first->done || first->status != PLAIT_OK || senders[rank] != from ||
        memcmp(got + rank * length, values + from * length, 4 * (size_t)length) != 0)
      cr_assert_fail("rank %d of %d did not get the message of rank %d", rank, size, from);
  }
  job_forget_requests(job);
  free(values);
  free(senders);
}

static simulated_job *make_job(int32_t size, layout kind) {
  uint64_t seed = (uint64_t)size * LAYOUT_COUNT + kind;
  return job_create(
      (job_options){.size = size, .hosts = deal_hosts(size, kind, seed), .seed = seed});
}

static void end_job(simulated_job *job) {
  free((void *)job->options.hosts);
  job_destroy(job);
}

static void try_sizes(layout kind) {
  for (int32_t size = 1; size <= 70; size++) {
    simulated_job *job = make_job(size, kind);
    run_every_collective(job, 40, 2, COMPOSE);
    job_shorten_messages(job, 256, size % 2 ? 0 : 2000);
    run_every_collective(job, 1500, 24, (arithmetic)(size % ARITHMETIC_COUNT));
    pass_round_the_ring(job, size % 8 ? size : 40000);
    end_job(job);
  }
}

Test(simulated_collectives, are_right_for_up_to_70_ranks_on_one_host) { try_sizes(ONE_HOST); }
Test(simulated_collectives, are_right_for_up_to_70_ranks_on_a_host_each) { try_sizes(HOST_EACH); }
Test(simulated_collectives, are_right_for_up_to_70_ranks_on_equal_hosts) { try_sizes(EQUAL_HOSTS); }
Test(simulated_collectives, are_right_for_up_to_70_ranks_dealt_round_robin) {
  try_sizes(ROUND_ROBIN);
}
Test(simulated_collectives, are_right_for_up_to_70_ranks_on_unequal_hosts) {
  try_sizes(UNEQUAL_HOSTS);
}

Test(simulated_collectives, are_right_in_long_tensors_on_64_ranks_of_unequal_hosts) {
  uint64_t hosts[64];
  for (int32_t rank = 0; rank < 64; rank++)
    hosts[rank] = rank < 37 ? 0 : rank < 54 ? 1 : rank < 59 ? 2 : 3;
  simulated_job *job = job_create((job_options){.size = 64, .hosts = hosts, .seed = 64});
  for (arithmetic how = 0; how < ARITHMETIC_COUNT; how++)
    run_every_collective(job, 150000, 2500, how);
  job_destroy(job);
}

static void try_many_ranks(int32_t size, layout kind, arithmetic how) {
  simulated_job *job = make_job(size, kind);
  run_every_collective(job, 3, 1, COMPOSE);
  job_shorten_messages(job, 1024, 0);
  for (plait_collective c = PLAIT_ALLREDUCE; c <= PLAIT_REDUCE_SCATTER; c++) {
    call_options options = call_options_random(job, c, 0);
    options.length = plait_collective_has_blocks(c) ? 3 : 3000;
    options.arithmetic = how;
    checked_call_run(job, options);
  }
  pass_round_the_ring(job, 5);
  end_job(job);
}

Test(simulated_collectives, are_right_on_1000_hosts) {
  try_many_ranks(1000, HOST_EACH, SUM_BFLOAT16);
}
Test(simulated_collectives, are_right_on_1024_ranks_of_equal_hosts) {
  try_many_ranks(1024, EQUAL_HOSTS, SUM_FLOAT32);
}

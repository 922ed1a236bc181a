/* The surveys of plait-status. fault_scenario.c also runs them among faults and shrinks. */
#include <criterion/criterion.h>

#include "simulator/checked_call.h"

TestSuite(simulated_surveys, .timeout = 7200);

#define A_WHILE (100 * PLAIT_MILLISECOND)

static void expect_answers(simulated_job *job, int32_t each) {
  for (int32_t rank = 0; rank < job->options.size; rank++) {
    simulated_rank *self = &job->ranks[rank];
    cr_assert_eq(self->answers_delivered, self->state == RANK_RUNS ? each : 0, "rank %d", rank);
    self->answers_delivered = 0;
  }
}

Test(simulated_surveys, reach_1000_ranks_past_stopped_hosts_and_a_dead_rank_0) {
  simulated_job *job = job_create((job_options){.size = 1000, .seed = 1});
  job_kill(job, 0);
  job_run(job, A_WHILE);
  for (int32_t rank = 1; rank < 1000; rank++)
    if (rank / 8 % 3 == 1) job_stop(job, rank, PLAIT_NEVER);
  job_survey(job, 7, 1);
  job_run(job, A_WHILE);
  expect_answers(job, 1);
  /* The ranks of one host start the same survey, and still each rank answers once. */
  for (int32_t rank = 16; rank < 24; rank++) job_survey(job, rank, 2);
  job_run(job, A_WHILE);
  expect_answers(job, 1);
  job_destroy(job);
}

Test(simulated_surveys, a_flood_of_them_ends) {
  simulated_job *job = job_create((job_options){.size = 24, .seed = 2});
  for (int32_t i = 0; i < 500; i++) job_survey(job, i % 24, (uint64_t)i);
  job_run(job, PLAIT_SECOND);
  cr_assert_eq(job->event_count, 0);
  for (int32_t rank = 0; rank < 24; rank++) job->ranks[rank].answers_delivered = 0;
  job_survey(job, 3, 1000);
  job_run(job, A_WHILE);
  expect_answers(job, 1);
  job_destroy(job);
}

Test(simulated_surveys, pile_up_no_messages_for_a_stopped_rank) {
  simulated_job *job = job_create((job_options){.size = 8, .seed = 3});
  job_stop(job, 5, job->now + 100 * A_WHILE);
  size_t waiting = 0;
  for (uint64_t survey = 0; survey < 50; survey++) {
    job_survey(job, 0, survey);
    job_run(job, A_WHILE);
    expect_answers(job, 1);
    if (survey == 10) waiting = job->event_count;
  }
  cr_assert_eq(job->event_count, waiting);
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0; rank < 8; rank++) job->ranks[rank].answers_delivered = 0;
  job_survey(job, 0, 100);
  job_run(job, A_WHILE);
  expect_answers(job, 1);
  job_destroy(job);
}

Test(simulated_surveys, change_neither_the_time_of_a_timeout_nor_its_blame) {
  const plait_time timeout = 3 * PLAIT_SECOND;
  simulated_job *job = job_create((job_options){.size = 64, .seed = 4, .timeout = timeout});
  plait_time began = job->now;
  checked_call *barrier = checked_call_start(job, (call_options){.collective = PLAIT_BARRIER}, 9);
  const plait_sticky_error *error = &job->ranks[0].comm.control.error;
  for (uint64_t survey = 0; plait_sticky_error_status(error) == PLAIT_OK; survey++) {
    cr_assert_leq(job->now - began, timeout + A_WHILE);
    job_survey(job, (int32_t)survey, survey);
    job_run(job, A_WHILE);
    expect_answers(job, 1);
  }
  cr_assert_geq(job->now - began, timeout);
  job_run(job, PLAIT_NEVER);
  for (int32_t rank = 0, blamed; rank < 64; rank++)
    cr_assert(plait_control_failed_ranks(&job->ranks[rank].comm.control, &blamed, 1) == 1 &&
              blamed == 9);
  checked_call_free(barrier);
  job_destroy(job);
}

/* Counters and the trace, by which a straggler is found. */
#include <cjson/cJSON.h>
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/calls.h"

static plait_counters counters_of(const plait_comm *comm) {
  plait_counters counters = {.struct_size = sizeof counters};
  CHECK_OK(plait_comm_get_counters(comm, &counters));
  return counters;
}

static void count_work(test_rank *self) {
  enum { BYTES = 1000000 };
  plait_counters start = counters_of(self->comm);
  CHECK_EQUAL(start.calls, 0);
  check_call(self->comm, (test_call){.kind = RING_SEND_RECV, .dtype = UINT8, .count = BYTES});
  check_call(self->comm, (test_call){.kind = ALLTOALL, .dtype = UINT8, .count = BYTES});
  plait_counters busy = counters_of(self->comm);
  CHECK_EQUAL(busy.calls, 3);
  CHECK_EQUAL(busy.bytes_sent / BYTES, self->size);
  CHECK_EQUAL(busy.bytes_received / BYTES, self->size);

  ranks_meet(self->size);
  if (self->rank == 1) test_sleep(0.2);
  CHECK_OK(plait_barrier(self->comm, NULL));
  double *waits = self->shared;
  waits[self->rank] = counters_of(self->comm).seconds_waiting - busy.seconds_waiting;
  ranks_meet(self->size);
  CHECK_THAT(self->rank == 1 || waits[self->rank] > waits[1] + 0.05,
             "it waited %g s, and the straggler %g s", waits[self->rank], waits[1]);
}

Test(tracing, counters_give_calls_and_bytes_and_show_the_straggler) {
  run_on_each_transport((test_job){.size = 3}, count_work);
}

enum { TRACED_RANKS = 3, TRACED_CALLS = 700 };

static void make_traced_calls(test_rank *self) {
  for (int i = 0; i < TRACED_CALLS; i++) check_call(self->comm, (test_call){.kind = ALLREDUCE});
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, self->rank % 2, 0, &group));
  replace_communicator(self, group);
  check_call(group, (test_call){.kind = REDUCE, .reduction = "a\"b\\c\n", .count = 9});
}

static double number_in(const cJSON *event, const char *key) {
  const cJSON *item = cJSON_GetObjectItemCaseSensitive(event, key);
  cr_assert(cJSON_IsNumber(item), "an event has no %s", key);
  return item->valuedouble;
}

static void check_trace(FILE *file, const running_job *job) {
  char *text = NULL;
  rewind(file);
  cr_assert(getdelim(&text, &(size_t){0}, 0, file) > 0);
  cJSON *events = cJSON_ParseWithOpts(text, NULL, true), *event;
  cr_assert(cJSON_IsArray(events), "the trace is no JSON array: %.300s", text);
  int allreduces[TRACED_RANKS] = {0}, reductions = 0;
  cJSON_ArrayForEach(event, events) {
    if (strcmp(cJSON_GetStringValue(cJSON_GetObjectItem(event, "ph")), "X") != 0) continue;
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(event, "name"));
    int rank = 0;
    while (job_pid(job, rank) != number_in(event, "pid")) CHECK(++rank < TRACED_RANKS);
    CHECK(number_in(event, "ts") >= 0 && number_in(event, "dur") >= 0);
    allreduces[rank] += strcmp(name, "allreduce") == 0;
    reductions += strcmp(name, "reduce") == 0;
  }
  for (int rank = 0; rank < TRACED_RANKS; rank++) CHECK_EQUAL(allreduces[rank], TRACED_CALLS);
  CHECK_EQUAL(reductions, TRACED_RANKS);
  cJSON_Delete(events);
  free(text);
}

Test(tracing, the_trace_is_json_with_every_call_of_every_rank) {
  char setting[] = "PLAIT_TRACE=/tmp/plait-trace-XXXXXX", *path = strchr(setting, '/');
  close(mkstemp(path));
  running_job *job = start_communicator(
      (test_job){
          .size = TRACED_RANKS, .hosts = "aab", .environment = (const char *[]){setting, NULL}},
      make_traced_calls);
  finish_ranks(job);
  FILE *file = fopen(path, "r");
  unlink(path);
  cr_assert_not_null(file);
  check_trace(file, job);
  fclose(file);
}

static void trace_to_a_bad_path(test_rank *self) {
  setenv("PLAIT_TRACE", "/dev/null/trace.json", 1);
  CHECK(plait_comm_create(NULL, &self->comm) != PLAIT_OK);
  CHECK_CONTAINS(plait_last_error(), "PLAIT_TRACE", "/dev/null/trace.json");
}

Test(tracing, a_trace_that_cannot_be_written_is_refused_by_name) {
  run_ranks((test_job){.size = 2, .timeout = 5}, trace_to_a_bad_path);
}

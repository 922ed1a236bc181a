/* Counters and the trace, by which a straggler is found. */
#include <cjson/cJSON.h>
#include <criterion/criterion.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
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

/* It removes the file. */
static cJSON *read_trace(const char *path) {
  FILE *file = fopen(path, "r");
  unlink(path);
  cr_assert_not_null(file);
  char *text = NULL;
  cr_assert(getdelim(&text, &(size_t){0}, 0, file) > 0);
  cJSON *events = cJSON_ParseWithOpts(text, NULL, true);
  cr_assert(cJSON_IsArray(events), "the trace is no JSON array: %.300s", text);
  free(text);
  fclose(file);
  return events;
}

static void check_trace(cJSON *events, const running_job *job) {
  const cJSON *event;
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
}

Test(tracing, the_trace_is_json_with_every_call_of_every_rank) {
  char setting[] = "PLAIT_TRACE=/tmp/plait-trace-XXXXXX", *path = strchr(setting, '/');
  close(mkstemp(path));
  running_job *job = start_communicator(
      (test_job){
          .size = TRACED_RANKS, .hosts = "aab", .environment = (const char *[]){setting, NULL}},
      make_traced_calls);
  finish_ranks(job);
  check_trace(read_trace(path), job);
}

/* Each communicator gets one call, of a kind of its own. */
static void call_on_three_groups(test_rank *self) {
  plait_comm *job, *half, *reversed;
  CHECK_OK(plait_comm_create(NULL, &job));
  /* This fills more than one buffer, so the next communicator must search a long file. */
  for (int i = 0; i < TRACED_CALLS; i++) check_call(job, (test_call){.kind = ALLREDUCE});
  CHECK_OK(plait_comm_split(job, self->rank % 2, 0, &half));
  check_call(half, (test_call){.kind = REDUCE});
  plait_config config;
  plait_config_init(&config);
  config.rank = self->size - 1 - self->rank;
  CHECK_OK(plait_comm_create(&config, &reversed));
  check_call(reversed, (test_call){.kind = ALLTOALL});
  CHECK_OK(plait_comm_destroy(reversed));
  CHECK_OK(plait_comm_destroy(half));
  CHECK_OK(plait_comm_destroy(job));
}

/* True in the child. The parent waits for that to succeed. */
static bool continue_in_child(void) {
  pid_t child = fork_rank();
  int status = 0;
  CHECK(child == 0 || (child > 0 && waitpid(child, &status, 0) == child && status == 0));
  return child == 0;
}

static void call_on_three_groups_as_pid_1(test_rank *self) {
  if (!continue_in_child()) return;
  CHECK(unshare(CLONE_NEWPID) == 0);
  if (continue_in_child()) {
    CHECK_EQUAL(getpid(), 1);
    call_on_three_groups(self);
  }
  _exit(EXIT_SUCCESS);
}

static const char *name_of(const cJSON *event) {
  return cJSON_GetStringValue(cJSON_GetObjectItem(event, "name"));
}

/* The one name that the trace gives to the process of a call, or to its track. */
static const char *find_label(const cJSON *events, const cJSON *call, const char *kind) {
  const char *label = NULL;
  const cJSON *event;
  cJSON_ArrayForEach(event, events) {
    if (strcmp(name_of(event), kind) != 0 || number_in(event, "pid") != number_in(call, "pid"))
      continue;
    if (cJSON_HasObjectItem(event, "tid") && number_in(event, "tid") != number_in(call, "tid"))
      continue;
    cr_assert_null(label, "a row has more than one %s", kind);
    label = name_of(cJSON_GetObjectItem(event, "args"));
  }
  cr_assert_not_null(label);
  return label;
}

static void check_rows(test_rank_fn body) {
  char setting[] = "PLAIT_TRACE=/tmp/plait-trace-XXXXXX", *path = strchr(setting, '/');
  close(mkstemp(path));
  run_ranks((test_job){.size = 4, .environment = (const char *[]){setting, NULL}}, body);
  cJSON *events = read_trace(path), *call;
  int reductions[4] = {0}, alltoalls[4] = {0};
  cJSON_ArrayForEach(call, events) {
    bool in_half = strcmp(name_of(call), "reduce") == 0;
    if (!in_half && strcmp(name_of(call), "alltoall") != 0) continue;
    int rank = (int)strtol(find_label(events, call, "process_name") + strlen("rank"), NULL, 10);
    cr_assert(rank >= 0 && rank < 4);
    (in_half ? reductions : alltoalls)[rank]++;
    char place[64];
    snprintf(place, sizeof place, "collectives, as rank %d of %d in group ",
             in_half ? rank / 2 : 3 - rank, in_half ? 2 : 4);
    const char *members = rank % 2 ? "(ranks 1, 3 of the job)" : "(ranks 0, 2 of the job)";
    CHECK_CONTAINS(find_label(events, call, "thread_name"), place, in_half ? members : NULL);
  }
  for (int rank = 0; rank < 4; rank++) cr_assert(reductions[rank] == 1 && alltoalls[rank] == 1);
  cJSON_Delete(events);
}

Test(tracing, each_rank_and_group_has_one_named_row) { check_rows(call_on_three_groups); }

Test(tracing, ranks_that_are_all_pid_1_have_rows_of_their_own) {
  if (system("unshare --pid --fork true 2>/dev/null") != 0)
    cr_skip_test("PID namespaces need root");
  check_rows(call_on_three_groups_as_pid_1);
}

static void trace_to_a_bad_path(test_rank *self) {
  setenv("PLAIT_TRACE", "/dev/null/trace.json", 1);
  CHECK(plait_comm_create(NULL, &self->comm) != PLAIT_OK);
  CHECK_CONTAINS(plait_last_error(), "PLAIT_TRACE", "/dev/null/trace.json");
}

Test(tracing, a_trace_that_cannot_be_written_is_refused_by_name) {
  run_ranks((test_job){.size = 2, .timeout = 5}, trace_to_a_bad_path);
}

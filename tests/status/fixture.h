/* Runs plait-status on a test's own ranks, which hold still until the test releases them. */
#ifndef PLAIT_TESTS_STATUS_FIXTURE_H
#define PLAIT_TESTS_STATUS_FIXTURE_H

#include <cjson/cJSON.h>
#include <criterion/criterion.h>

#include "support/communicator.h"
#include "support/reference.h"
#include "support/tensors.h"

/* ---- In a rank ---- */

/* Says that this rank is about to do what the test will look for. */
void arrive(test_rank *self);
/* Sleeps outside plait until the job is released. */
void hold(test_rank *self);
bool is_released(const test_rank *self);
/* A body: it arrives, and holds. */
void idle(test_rank *self);
/* An allreduce of 3 x int32, whose result is checked if it succeeds. */
plait_status add_up(plait_comm *comm);
/* A body: rank 1 holds, and the others wait for it in allreduce #2. */
void wait_for_rank_1(test_rank *self);

/* ---- In the test ---- */

/* As start_communicator, and then waits until every rank has arrived. */
running_job *start_and_await(test_job job, test_rank_fn body);
void release(running_job *job);
void release_and_finish(running_job *job);
/* Returns once the rank is stopped. */
void stop_rank(const running_job *job, int rank);

/* The result lives until the test ends. */
__attribute__((format(printf, 1, 2))) const char *text_of(const char *format, ...);

/* Runs plait-status once, and gives both output streams. In `arguments`, $PPID is the test, from
 * which its ranks descend. Only a test in a network namespace of its own may name no process. */
const char *run_status(const char *arguments, int *exit_status);
/* Runs it until it succeeds with output that matches each extended regular expression that follows.
 * In those, ^ and $ match at each line. */
#define AWAIT_STATUS(arguments, ...) \
  await_status(arguments, (const char *const[]){__VA_ARGS__, NULL})
const char *await_status(const char *arguments, const char *const *patterns);
bool matches(const char *text, const char *pattern);
int count_lines(const char *text);

cJSON *parse_json(const char *text);
/* Follows a path such as "jobs/0/command", which must exist. */
const cJSON *json_at(const cJSON *root, const char *path);

/* The name of the socket on which a process answers. */
const char *socket_name_of(pid_t pid);
/* A blocking socket that is connected to it. */
int connect_to_name(const char *name);

#endif

/* Runs a function on several forked ranks from a Criterion test:
 *
 *   static void body(test_rank *self) { CHECK(self->rank < self->size); }
 *   Test(suite, name) { run_ranks((test_job){.size = 4, .hosts = "aabb"}, body); }
 *
 * A rank starts with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT set. Criterion's assertions do
 * not work inside it: use the CHECK macros. No rank outlives the test. */
#ifndef PLAIT_TESTS_RANKS_H
#define PLAIT_TESTS_RANKS_H

#include <plait/plait.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { TEST_MOST_RANKS = 128, TEST_SHARED_BYTES = 1 << 20 };

typedef struct test_rank {
  int rank;
  int size;
  int port;
  const char *hosts;    /* the job's */
  const void *argument; /* the job's */
  void *shared;         /* TEST_SHARED_BYTES, zeroed, that the ranks and the test all see */
  plait_comm *comm;     /* under the functions of communicator.h */
} test_rank;

typedef void (*test_rank_fn)(test_rank *self);

typedef struct test_job {
  int size;
  const char *transport;          /* PLAIT_TRANSPORT */
  const char *hosts;              /* a letter for each rank, which becomes its PLAIT_HOST */
  const char *const *environment; /* "NAME=value" for every rank, ending with NULL */
  test_rank_fn prepare;           /* runs first in each rank, to set variables of its own, say */
  double timeout;                 /* PLAIT_TIMEOUT; by default the library's own */
  double deadline;                /* seconds until the test kills the ranks and fails; default 60 */
  uint64_t dying;                 /* a bit for each rank that must end by a signal */
  const void *argument;
} test_job;

/* ---- In the test ---- */

/* Fails the test unless every rank returns from `body`, or dies where that is expected. */
void run_ranks(test_job job, test_rank_fn body);

/* As fork, for a child that starts threads. */
pid_t fork_rank(void);

/* run_ranks in two halves, for a test that acts while the ranks run. */
typedef struct running_job running_job;
running_job *start_ranks(test_job job, test_rank_fn body);
void finish_ranks(running_job *job);
/* These stay valid after finish_ranks. */
void *job_shared(const running_job *job);
pid_t job_pid(const running_job *job, int rank);
/* Sends SIGKILL. That rank's death then does not fail the test. */
void kill_rank(running_job *job, int rank);

/* A port on which a socket with SO_REUSEADDR can listen, and that no other test is given. */
int free_port(void);

/* Skips the test unless it may become the user NOBODY. */
void need_another_user(void);

/* ---- In a rank ---- */

/* A failed check ends the rank, and the test reports its place, the rank and plait_last_error. */
#define FAIL(...) rank_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK_EQUAL(actual, expected) \
  rank_check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
#define CHECK_OK(call) CHECK_EQUAL(call, PLAIT_OK)
/* Checks that the text contains each of the strings that follow. */
#define CHECK_CONTAINS(text, ...) \
  rank_check_contains(__FILE__, __LINE__, text, (const char *const[]){__VA_ARGS__, NULL})
/* Checks that the call returns that status, with each of the following strings in its message. */
#define CHECK_FAILS(call, status, ...) \
  (CHECK_EQUAL(call, status), CHECK_CONTAINS(plait_last_error(), __VA_ARGS__))

/* Names the current case, for the report of a failed check, a crash or a missed deadline. It has
 * no effect outside the rank's main thread. */
__attribute__((format(printf, 1, 2))) void rank_case(const char *format, ...);
/* A barrier for `count` ranks that does not use plait. */
void ranks_meet(int count);
/* The process id of any rank of the job. */
pid_t rank_pid(int rank);
/* Ends this rank as a success, after the sanitizers' checks. */
_Noreturn void rank_exit(void);

__attribute__((format(printf, 3, 4))) _Noreturn void rank_fail(const char *file, int line,
                                                               const char *format, ...);
void rank_check_equal(const char *file, int line, const char *what, long long actual,
                      long long expected);
void rank_check_contains(const char *file, int line, const char *text, const char *const *parts);

/* ---- In either ---- */

enum { NOBODY = 65534 }; /* the other user's id */

/* How many times longer than usual the ranks may need, as under emulation. */
double test_slowness(void);
double test_seconds(void);
void test_sleep(double seconds);
/* False if the counter has not reached `value` within `seconds`. */
bool await_count(const atomic_int *counter, int value, double seconds);
/* Resumes a rank that stops itself, once it has. Only one process may call it for each stop: a
 * further SIGCONT can cancel the stop with which LeakSanitizer begins, and the rank never ends. */
void resume_when_stopped(pid_t rank);

#endif

/* A rank's function and data exist only in a fork of the test, which no launcher can start. So the
 * launcher starts a placeholder process for each rank, which writes down its environment and waits.
 * The rank takes that environment, and with it the placeholder's place in the job. */
#include "mpi/mpirun.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpi/profiling.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* MPI never frees some of what it allocates as it starts, or on threads of its own. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
  return "leak:libmpi\nleak:libopen-\nleak:libpmix\nleak:libevent\nleak:mca_\nleak:vasprintf\n";
}
/* A module that has been unloaded matches no suppression. */
__attribute__((visibility("default"))) int dlclose(void *module) { return module == NULL; }
#define WITHOUT_LEAK_CHECK(call) (__lsan_disable(), (call), __lsan_enable())
#else
#define WITHOUT_LEAK_CHECK(call) (call)
#endif

#ifdef OPEN_MPI
#define OPTIONS                                                                                   \
  "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca mpi_yield_when_idle 1 " \
  "--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca orte_tmpdir_base \"$1\""
#define RANK "$OMPI_COMM_WORLD_RANK"
#define STATUS_IS_RELIABLE true
#else
#define OPTIONS "-pmi-port -iface lo"
#define RANK "$PMI_ID"
/* MPICH's launcher kills the placeholders when a rank ends, and reports that as a failure. */
#define STATUS_IS_RELIABLE false
#endif

/* The placeholders wait for a lock that the test and its ranks hold, so they never outlive those.
 */
static const char script[] =
    "cd \"$1\" && timeout 300 \"$0\" " OPTIONS " -n $2 sh -c 'env -0 >" RANK ".new && mv " RANK
    ".new " RANK
    " && flock --shared . true' </dev/null >log 2>&1; status=$?; flock --shared . true; "
    "[ $status = 0 ] || [ -e unfinalized ] || cat log >&2; rm -rf \"$1\"; exit $status";

static char folder[64];
static int lock;
static pid_t launcher;

void start_mpirun(int size) {
  cr_assert_not_null(mkdtemp(strcpy(folder, "/tmp/plait-mpirun-XXXXXX")));
  lock = open(folder, O_RDONLY | O_CLOEXEC);
  cr_assert(flock(lock, LOCK_EX) == 0);
  char count[16];
  snprintf(count, sizeof count, "%d", size);
  char *words[] = {"sh", "-c", (char *)script, PLAIT_MPIEXEC, folder, count, NULL};
  cr_assert(posix_spawnp(&launcher, words[0], NULL, NULL, words, environ) == 0);
}

void finish_mpirun(bool finalized) {
  finalized &= STATUS_IS_RELIABLE;
  if (!finalized) close(openat(lock, "unfinalized", O_CREAT | O_WRONLY, 0600));
  close(lock);
  int status;
  cr_assert(waitpid(launcher, &status, 0) == launcher);
  cr_assert(!finalized || status == 0, "the launcher reported a failure");
}

void run_under_mpirun(test_job job, test_rank_fn body) {
  start_mpirun(job.size);
  run_ranks(job, body);
  finish_mpirun(!job.dying);
}

static void take_environment(int rank) {
  char path[80];
  snprintf(path, sizeof path, "%s/%d", folder, rank);
  rank_case("waiting for the launcher");
  FILE *file;
  while (!(file = fopen(path, "re"))) test_sleep(0.002);
  char *entry = NULL;
  for (size_t capacity = 0; getdelim(&entry, &capacity, '\0', file) > 0;) {
    char *value = strchr(entry, '=');
    *value++ = '\0';
    setenv(entry, value, 0);
  }
  free(entry);
  fclose(file);
}

void begin_mpi(const test_rank *self, int thread_level) {
  take_environment(self->rank);
  rank_case("MPI_Init_thread");
  int provided, rank;
  WITHOUT_LEAK_CHECK(MPI_Init_thread(NULL, NULL, thread_level, &provided));
  CHECK_EQUAL(provided, thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  CHECK_EQUAL(rank, self->rank);
  /* MPI connects on first use, which would look like descriptors that plait has leaked. */
  for (int turn = 1; turn < self->size; turn++)
    MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + turn) % self->size, 0, NULL, 0, MPI_BYTE,
                 (rank + self->size - turn) % self->size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  rank_case("body");
}

void end_mpi(void) {
  rank_case("MPI_Finalize");
  check_nothing_pending();
  long unreceived = profile.sends - profile.receives;
  MPI_Allreduce(MPI_IN_PLACE, &unreceived, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQUAL(unreceived, 0);
  MPI_Finalize();
}

plait_comm *create_from(MPI_Comm mpi_comm, const char *transport) {
  plait_config config;
  plait_config_init(&config);
  config.transport = transport;
  plait_comm *comm;
  CHECK_OK(plait_comm_create_from_mpi(mpi_comm, transport ? &config : NULL, &comm));
  return comm;
}

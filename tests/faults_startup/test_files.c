/* Faults in the files that start-up reads and writes, whose harm a job would not show at once. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/launcher/launcher.h"
#include "faults_startup/fault_injector.h"
#include "fuzz/wrap.h"
#include "progress/trace.h"

#define MARK "TORCHELASTIC_RUN_ID=job"

static fault_record record;
static pid_t parent;
static char timeline[] = "/tmp/plait-trace-XXXXXX";

WRAP(pid_t, getppid, (void)) { return parent ? parent : real_getppid(); }

static void clean_up(void) {
  if (parent && kill(parent, SIGKILL) == 0) waitpid(parent, NULL, 0);
  unlink(timeline);
}

TestSuite(files, .fini = clean_up, .timeout = 60);

/* It shows a moment after posix_spawn has returned. */
static void await_environment(void) {
  char path[48];
  snprintf(path, sizeof path, "/proc/%d/environ", parent);
  for (bool shown = false; !shown; usleep(100)) {
    char start[sizeof MARK] = "";
    int file = open(path, O_RDONLY);
    shown = read(file, start, sizeof start - 1) > 0 && strcmp(start, MARK) == 0;
    close(file);
  }
}

Test(files, a_shortage_does_not_pick_the_outer_launcher) {
  char *outer[] = {MARK, "RANK=0", "WORLD_SIZE=1", NULL};
  cr_assert_eq(posix_spawnp(&parent, "sleep", NULL, NULL, (char *[]){"sleep", "60", NULL}, outer),
               0);
  await_environment();
  for (char **variable = outer; *variable; variable++) putenv(*variable);
  setenv("PMI_RANK", "2", 1);
  setenv("PMI_SIZE", "3", 1);
  int errors = 0;
  for (int before = -1; record.count > before;) {
    before = record.count;
    plait_launcher found;
    fault_injector_start(&record);
    plait_status status = plait_launcher_find(&(plait_settings){.rank = -1, .size = -1}, &found);
    cr_assert_eq(fault_injector_stop(), 0);
    errors += status != PLAIT_OK;
    if (status == PLAIT_OK) cr_assert_str_eq(found.name, "mpiexec", "after %s", record.last);
  }
  cr_assert_eq(errors, record.count);
  cr_assert_geq(errors, 4);
}

static plait_status open_timeline(void) {
  plait_trace *trace = NULL;
  plait_status status = plait_trace_open(timeline, 0, &trace);
  plait_trace_close(trace);
  return status;
}

/* The events are another process's, since one that the file knows already writes nothing. */
static void begin_timeline(bool with_events) {
  cr_assert_eq(truncate(timeline, 0), 0);
  if (!with_events) return;
  pid_t child = fork();
  if (child == 0) _exit(open_timeline());
  int status;
  cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

Test(files, a_fault_leaves_the_timeline_usable) {
  close(mkstemp(timeline));
  for (int with_events = 0; with_events < 2; with_events++) {
    memset(&record, 0, sizeof record);
    for (int before = -1; record.count > before;) {
      before = record.count;
      begin_timeline(with_events);
      fault_injector_start(&record);
      plait_status status = open_timeline();
      cr_assert_eq(fault_injector_stop(), 0);
      cr_assert(status == PLAIT_OK || !strstr(plait_last_error(), "no timeline"), "%s: %s",
                record.last, plait_last_error());
      cr_assert_eq(open_timeline(), PLAIT_OK, "%s: %s", record.last, plait_last_error());
    }
    cr_assert_gt(record.count, 5);
  }
}

/* A limit on the file's size cuts a write short, as a disk does that fills up. */
Test(files, a_write_that_stops_halfway_leaves_the_timeline_as_it_was) {
  close(mkstemp(timeline));
  signal(SIGXFSZ, SIG_IGN);
  for (int with_events = 0; with_events < 2; with_events++) {
    struct stat before, after;
    struct rlimit usual;
    begin_timeline(with_events);
    cr_assert(stat(timeline, &before) == 0 && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)before.st_size + 40, usual.rlim_max});
    plait_status status = open_timeline();
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_assert_neq(status, PLAIT_OK);
    cr_assert(strstr(plait_last_error(), "File too large"), "%s", plait_last_error());
    cr_assert(stat(timeline, &after) == 0 && after.st_size == before.st_size);
    cr_assert_eq(open_timeline(), PLAIT_OK, "%s", plait_last_error());
  }
}

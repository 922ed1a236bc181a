/* plait-status: asks the running jobs of this user on this host what their ranks are doing. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "ask.h"
#include "print.h"

enum { EXIT_NO_JOB = 1, EXIT_USAGE = 2, LONGEST_TIMEOUT = PLAIT_LONGEST_SURVEY / PLAIT_SECOND / 2 };

static const char usage[] =
    "usage: plait-status [OPTION...] [PID...]\n"
    "\n"
    "Run it on any host of a job, as the job's user. It prints what each rank is doing, and who "
    "is\n"
    "behind, stopped or lost. A PID, of a rank or of its launcher, picks one job among several.\n"
    "\n"
    "  -a, --all              a line for each rank of each communicator\n"
    "  -j, --json             everything, as JSON\n"
    "  -t, --timeout SECONDS  how long to wait for the next answer (default 1)\n"
    "  -h, --help\n"
    "  -V, --version\n";

static bool is_fully_parsed(const char *text, const char *end) {
  while (end > text && isspace((unsigned char)*end)) end++;
  return end > text && !*end;
}

static plait_time parse_timeout(const char *text) {
  char *end;
  double seconds = strtod(text, &end);
  if (!is_fully_parsed(text, end) || !(seconds > 0 && seconds <= LONGEST_TIMEOUT))
    errx(EXIT_USAGE, "--timeout takes seconds above 0 and up to %d, not \"%s\"", LONGEST_TIMEOUT,
         text);
  return plait_time_from_seconds(seconds);
}

static pid_t parse_pid(const char *text) {
  char *end;
  long pid = strtol(text, &end, 10);
  if (!is_fully_parsed(text, end) || pid < 1 || pid > INT_MAX)
    errx(EXIT_USAGE, "\"%s\" is no process id", text);
  return (pid_t)pid;
}

/* It takes a descriptor for each process of the host. */
static void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int main(int argc, char **argv) {
  static const struct option long_options[] = {
      {"all", no_argument, NULL, 'a'},           {"json", no_argument, NULL, 'j'},
      {"timeout", required_argument, NULL, 't'}, {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'V'},       {0}};
  bool all = false, json = false;
  plait_time timeout = PLAIT_SECOND;
  for (int letter; (letter = getopt_long(argc, argv, "ajt:hV", long_options, NULL)) > 0;) {
    switch (letter) {
      case 'a':
        all = true;
        break;
      case 'j':
        json = true;
        break;
      case 't':
        timeout = parse_timeout(optarg);
        break;
      case 'h':
        fputs(usage, stdout);
        return EXIT_SUCCESS;
      case 'V':
        printf("plait-status %s\n", plait_version());
        return EXIT_SUCCESS;
      default:
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
  }
  size_t pid_count = (size_t)(argc - optind);
  pid_t *pids = resize(NULL, pid_count + 1, sizeof *pids);
  for (size_t i = 0; i < pid_count; i++) pids[i] = parse_pid(argv[(size_t)optind + i]);
  setlocale(LC_CTYPE, "C.UTF-8"); /* JSON is UTF-8, whatever the user's locale */
  raise_descriptor_limit();

  snapshot found = {0};
  find_processes(&found, pids, pid_count);
  ask_processes(&found, timeout);
  diagnose(&found);
  json ? print_json(stdout, &found) : print_text(stdout, &found, all);
  bool has_job = found.comm_count > 0;
  snapshot_free(&found);
  free(pids);
  if (fflush(stdout) != 0 || ferror(stdout)) err(EXIT_FAILURE, "cannot write the output");
  if (has_job) return EXIT_SUCCESS;
  warnx("no job answers%s. Run it as the job's user, on one of its hosts, and inside its container",
        pid_count ? " at or below those process ids" : "");
  return EXIT_NO_JOB;
}

/* plait-run's command line. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/misspelling.h"
#include "exit_status.h"
#include "job.h"

enum { MOST_RANKS = 4096, MOST_REPLACEMENTS = 1000000, LONGEST_GRACE = 86400 };

static const char usage[] =
    "usage: plait-run -n RANKS [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Starts the ranks of a job on this host.\n"
    "\n"
    "  -n, --ranks N      how many copies of PROGRAM to start\n"
    "  -t, --tag          put the rank before each line of output\n"
    "  -b, --bind         give each rank its own share of the cores\n"
    "      --show-binding bind, and print each rank's processors\n"
    "  -k, --keep-going   leave the other ranks running when one fails\n"
    "      --replacements N  replace a rank that fails by one that joins the job, up to N times\n"
    "  -g, --grace S      seconds that ranks get to end before they are killed (default 3)\n"
    "      --replace-gloo give PyTorch plait wherever it would get gloo\n"
    "      --replace-jax  put JAX's collectives on CPUs on plait\n"
    "  -h, --help\n"
    "  -V, --version\n";

static bool is_fully_parsed(const char *text, const char *end) {
  return end != text && end[strspn(end, " \t\r\n")] == '\0';
}

static int parse_number(const char *what, const char *text, int least, int most) {
  char *end;
  long number = strtol(text, &end, 10);
  if (!is_fully_parsed(text, end) || number < least || number > most)
    errx(EXIT_USAGE, "%s from %d to %d, not \"%s\"", what, least, most, text);
  return (int)number;
}

static double parse_grace(const char *text) {
  char *end;
  double seconds = strtod(text, &end);
  if (!is_fully_parsed(text, end) || !(seconds >= 0 && seconds <= LONGEST_GRACE))
    errx(EXIT_USAGE, "--grace takes seconds from 0 to %d, not \"%s\"", LONGEST_GRACE, text);
  return seconds;
}

static void turn_on(const char *variable) {
  if (setenv(variable, "1", 1)) err(EXIT_CANNOT_START, "cannot set %s", variable);
}

static void print_warning(void *unused, const char *sentence) {
  (void)unused;
  warnx("%s", sentence);
}

int main(int argc, char **argv) {
  static const struct option long_options[] = {
      {"ranks", required_argument, NULL, 'n'},
      {"r", required_argument, NULL, 'n'},  /* which --replace-gloo would make ambiguous */
      {"np", required_argument, NULL, 'n'}, /* mpirun's spelling */
      {"tag", no_argument, NULL, 't'},
      {"bind", no_argument, NULL, 'b'},
      {"show-binding", no_argument, NULL, 'S'},
      {"keep-going", no_argument, NULL, 'k'},
      {"replacements", required_argument, NULL, 'N'},
      {"grace", required_argument, NULL, 'g'},
      {"replace-gloo", no_argument, NULL, 'R'},
      {"replace-jax", no_argument, NULL, 'J'},
      {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'V'},
      {0}};
  job_options options = {.grace = 3};
  for (int letter; (letter = getopt_long_only(argc, argv, "+n:tbkg:hV", long_options, NULL)) > 0;) {
    switch (letter) {
      case 'n':
        options.size = parse_number("-n takes a number of ranks", optarg, 1, MOST_RANKS);
        break;
      case 'N':
        options.replacements =
            parse_number("--replacements takes a number", optarg, 0, MOST_REPLACEMENTS);
        break;
      case 't':
        options.tag = true;
        break;
      case 'b':
        options.bind = true;
        break;
      case 'S':
        options.bind = options.show_binding = true;
        break;
      case 'k':
        options.keep_going = true;
        break;
      case 'g':
        options.grace = parse_grace(optarg);
        break;
      case 'R':
        turn_on("PLAIT_REPLACE_GLOO");
        break;
      case 'J':
        turn_on("PLAIT_REPLACE_JAX");
        break;
      case 'h':
        fputs(usage, stdout);
        return EXIT_SUCCESS;
      case 'V':
        puts("plait-run " PLAIT_RUN_VERSION);
        return EXIT_SUCCESS;
      default:
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
  }
  if (!options.size || optind == argc) {
    warnx(options.size ? "no program was named" : "-n must come before the program");
    fputs(usage, stderr);
    return EXIT_USAGE;
  }
  options.command = argv + optind;
  plait_report_misspellings(print_warning, NULL);
  return job_run(&options);
}

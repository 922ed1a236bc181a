/* Parses the flags. Those that nccl-tests has keep its letters and names. */
#include "options.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

#define MAX_BYTES 0x1p40
enum { MAX_ROUNDS = 100000000 };

static const char usage[] =
    "usage: plait-run -n RANKS [--bind] plait-bench [OPTION...]\n"
    "Times collectives and checks their results. A LIST has commas, or is \"all\".\n"
    "\n"
    "  -C, --collective LIST  default allreduce\n"
    "  -d, --datatype LIST    default float32\n"
    "  -o, --op LIST          the reduction; default sum\n"
    "  -p, --place LIST       in or out; default in\n"
    "  -r, --root RANK        default 0\n"
    "  -b, --minbytes SIZE    with K, M or G; default 8\n"
    "  -e, --maxbytes SIZE    default 32M\n"
    "  -f, --stepfactor X     from one size to the next; default 4\n"
    "  -i, --stepbytes SIZE   add this to each size instead\n"
    "  -s, --sizes SIZE,...   these sizes instead\n"
    "  -n, --iters N          timed rounds; by default as many as --seconds allows, up to 5000\n"
    "  -w, --warmup_iters N   the most rounds before those; default 50\n"
    "  -S, --seconds X        time for the rounds of one size; default 0.2 unless -n is given\n"
    "  -c, --check 0|1        check every result; default 1\n"
    "  -k, --kernel           time x += y beside memcpy: the same as -C kernel,memcpy\n"
    "      --gap SIZE         strided tensors: rows of 1 KiB with this much between them\n"
    "      --shared           put the tensors in memory from plait_alloc\n"
    "      --compress FORM    bfloat16 or int8 between hosts, in allreduce and reduce_scatter\n"
    "      --memory           show the peak resident memory beyond the tensors\n"
    "      --meet FILE        keep the barrier in this new file, not in the library\n"
    "  -J, --json FILE        write the results there too; - prints them in place of the table\n"
    "  -h, --help\n";

typedef const char *(*name_table)(int index);

static const char *operation_name_at(int index) {
  return index < OPERATION_COUNT ? operations[index].name : NULL;
}

/* The dtypes that PJRT has are exactly those with built-in reductions. */
const char *dtype_name_at(int index) {
  DLDataType dtype;
  for (int number = 0; number < MAX_CHOICES; number++)
    if (plait_dtype_from_pjrt(number, &dtype) == PLAIT_OK && index-- == 0)
      return plait_dtype_name(dtype);
  return NULL;
}

const char *reduction_name_at(int index) {
  return (const char *[]){"sum", "prod", "min", "max", "avg", "band", "bor", "bxor", NULL}[index];
}

static const char *place_name_at(int index) {
  return (const char *[]){[OUT_OF_PLACE] = "out", [IN_PLACE] = "in", NULL}[index];
}

/* Ignores case, blanks and punctuation, so that all_reduce and reduce-scatter work. */
static bool same_name(const char *x, const char *y) {
  for (;; x++, y++) {
    while (*x && !isalnum((unsigned char)*x)) x++;
    while (*y && !isalnum((unsigned char)*y)) y++;
    if (tolower((unsigned char)*x) != tolower((unsigned char)*y)) return false;
    if (!*x) return true;
  }
}

static const char *without_alias(const char *word) {
  static const char *const aliases[][2] = {
      {"half", "float16"}, {"float", "float32"}, {"double", "float64"}, {"int", "int32"}};
  for (size_t i = 0; i < PLAIT_LENGTH(aliases); i++)
    if (same_name(word, aliases[i][0])) return aliases[i][1];
  return word;
}

static void print_names(FILE *stream, const char *flag, name_table name_at) {
  fprintf(stream, "%s takes:", flag);
  for (int i = 0; name_at(i); i++) fprintf(stream, " %s", name_at(i));
  fputc('\n', stream);
}

static bench_choices parse_choices(const char *flag, const char *text, name_table name_at) {
  bench_choices choices = {0};
  do {
    char word[64];
    size_t length = strcspn(text, ",");
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    text += length;
    int before = choices.count;
    for (int i = 0; name_at(i); i++) {
      if (!same_name(word, "all") && !same_name(without_alias(word), name_at(i))) continue;
      if (choices.count == MAX_CHOICES) errx(EXIT_USAGE, "%s: the list is too long", flag);
      choices.chosen[choices.count++] = i;
    }
    if (choices.count == before) {
      warnx("%s: \"%s\" is unknown", flag, word);
      print_names(stderr, flag, name_at);
      exit(EXIT_USAGE);
    }
  } while (*text++);
  return choices;
}

static double parse_number(const char *flag, const char *text, double minimum, double maximum) {
  char *end;
  double value = strtod(text, &end);
  if (end == text || !same_name(end, "") || !(value >= minimum && value <= maximum))
    errx(EXIT_USAGE, "%s takes a number from %g to %g, not \"%s\"", flag, minimum, maximum, text);
  return value;
}

int options_parse_count(const char *flag, const char *text, int minimum, int maximum) {
  double value = parse_number(flag, text, minimum, maximum);
  if (value != floor(value)) errx(EXIT_USAGE, "%s takes a whole number, not \"%s\"", flag, text);
  return (int)value;
}

static size_t parse_bytes(const char *flag, const char *text) {
  static const char *const units[][3] = {
      {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
  char *unit;
  double value = strtod(text, &unit);
  for (size_t i = 0; unit != text && !strchr(unit, ',') && i < PLAIT_LENGTH(units); i++) {
    double bytes = ldexp(value, 10 * (int)i);
    for (size_t j = 0; j < PLAIT_LENGTH(units[i]); j++)
      if (same_name(unit, units[i][j]) && bytes >= 0 && bytes <= MAX_BYTES) return (size_t)bytes;
  }
  errx(EXIT_USAGE, "%s takes a size of up to 1024G, such as 512, 64K or 25M, not \"%s\"", flag,
       text);
}

static void add_size(bench_options *options, size_t bytes) {
  if (options->size_count == MAX_SIZES) errx(EXIT_USAGE, "that is over %d sizes", MAX_SIZES);
  options->sizes[options->size_count++] = bytes;
}

typedef struct {
  const char *minimum, *maximum;
  double factor;
  size_t step;
} size_range;

static void add_range(bench_options *options, size_range range) {
  size_t minimum = range.minimum ? parse_bytes("-b", range.minimum) : 8;
  size_t maximum =
      range.maximum ? parse_bytes("-e", range.maximum) : PLAIT_MAX(minimum, (size_t)32 << 20);
  if (!range.minimum) minimum = PLAIT_MIN(minimum, maximum);
  if (minimum > maximum) errx(EXIT_USAGE, "-b %s is more than -e %s", range.minimum, range.maximum);
  for (size_t bytes = minimum; bytes <= maximum;) {
    add_size(options, bytes);
    size_t next = range.step ? bytes + range.step : (size_t)((double)bytes * range.factor);
    bytes = PLAIT_MAX(next, bytes + 1);
  }
}

static _Noreturn void show_help(void) {
  printf("%s\n", usage);
  print_names(stdout, "-C", operation_name_at);
  print_names(stdout, "-d", dtype_name_at);
  print_names(stdout, "-o", reduction_name_at);
  exit(EXIT_SUCCESS);
}

enum { GAP = 256, SHARED, COMPRESS, MEMORY, BARRIER_FILE };

static const struct option long_options[] = {{"collective", required_argument, NULL, 'C'},
                                             {"datatype", required_argument, NULL, 'd'},
                                             {"op", required_argument, NULL, 'o'},
                                             {"place", required_argument, NULL, 'p'},
                                             {"root", required_argument, NULL, 'r'},
                                             {"minbytes", required_argument, NULL, 'b'},
                                             {"maxbytes", required_argument, NULL, 'e'},
                                             {"stepfactor", required_argument, NULL, 'f'},
                                             {"stepbytes", required_argument, NULL, 'i'},
                                             {"sizes", required_argument, NULL, 's'},
                                             {"iters", required_argument, NULL, 'n'},
                                             {"warmup_iters", required_argument, NULL, 'w'},
                                             {"seconds", required_argument, NULL, 'S'},
                                             {"check", required_argument, NULL, 'c'},
                                             {"kernel", no_argument, NULL, 'k'},
                                             {"gap", required_argument, NULL, GAP},
                                             {"shared", no_argument, NULL, SHARED},
                                             {"compress", required_argument, NULL, COMPRESS},
                                             {"memory", no_argument, NULL, MEMORY},
                                             {"meet", required_argument, NULL, BARRIER_FILE},
                                             {"json", required_argument, NULL, 'J'},
                                             {"help", no_argument, NULL, 'h'},
                                             {0}};

static void apply(int flag, char *text, bench_options *options, size_range *range) {
  switch (flag) {
    case 'k':
    case 'C':
      options->operations =
          parse_choices("-C", flag == 'k' ? "kernel,memcpy" : text, operation_name_at);
      break;
    case 'd':
      options->dtypes = parse_choices("-d", text, dtype_name_at);
      break;
    case 'o':
      options->reductions = parse_choices("-o", text, reduction_name_at);
      break;
    case 'p':
      options->places = parse_choices("-p", text, place_name_at);
      break;
    case 'r':
      options->root = options_parse_count("-r", text, 0, INT32_MAX);
      break;
    case 'b':
      range->minimum = text;
      break;
    case 'e':
      range->maximum = text;
      break;
    case 'f':
      range->factor = parse_number("-f", text, 1.01, 1e6);
      break;
    case 'i':
      range->step = parse_bytes("-i", text);
      break;
    case 's':
      while (text) add_size(options, parse_bytes("-s", strsep(&text, ",")));
      break;
    case 'n':
      options->settings.rounds = options_parse_count("-n", text, 1, MAX_ROUNDS);
      break;
    case 'w':
      options->settings.warm_up = options_parse_count("-w", text, 0, MAX_ROUNDS);
      break;
    case 'S':
      options->settings.seconds = parse_number("-S", text, 0.001, 86400);
      break;
    case 'c':
      options->settings.check = options_parse_count("-c", text, 0, MAX_ROUNDS) > 0;
      break;
    case GAP:
      options->gap = parse_bytes("--gap", text);
      if (options->gap % 16 || options->gap > (1 << 20))
        errx(EXIT_USAGE, "--gap takes a multiple of 16 bytes up to 1M, not \"%s\"", text);
      break;
    case SHARED:
      options->shared = true;
      break;
    case COMPRESS:
      if (plait_compression_from_name(text, &options->compression))
        errx(EXIT_USAGE, "--compress: %s", plait_last_error());
      break;
    case MEMORY:
      options->memory = true;
      break;
    case BARRIER_FILE:
      options->barrier_file = text;
      break;
    case 'J':
      options->json = text;
      break;
    case 'h':
      show_help();
    default:
      errx(EXIT_USAGE, "--help lists the options");
  }
}

void options_parse(int argc, char **argv, bench_options *options) {
  *options = (bench_options){.operations = {1, {ALLREDUCE}},
                             .dtypes = parse_choices("-d", "float32", dtype_name_at),
                             .reductions = parse_choices("-o", "sum", reduction_name_at),
                             .places = {1, {IN_PLACE}},
                             .settings = {.warm_up = 50, .check = true}};
  size_range range = {.factor = 4};
  static const char letters[] = "C:d:o:p:r:b:e:f:i:s:n:w:S:c:kJ:h";
  optind = 0; /* getopt starts afresh, since a program may parse several lists of options */
  for (int flag; (flag = getopt_long(argc, argv, letters, long_options, NULL)) > 0;)
    apply(flag, optarg, options, &range);
  if (optind < argc) errx(EXIT_USAGE, "\"%s\" is no option; --help lists them", argv[optind]);
  if (!options->size_count) add_range(options, range);
  measure_settings *settings = &options->settings;
  if (settings->seconds == 0) settings->seconds = settings->rounds ? INFINITY : 0.2;
  if (!settings->rounds) settings->rounds = 5000;
}

/* A library that claims to be the first of three ranks and moves nothing, which the benchmark's
 * checks must notice. */
#include "adapters/library.h"

static void open_library(int *rank, int *size) {
  *rank = 0;
  *size = 3;
}

static void do_nothing(void) {}

static const char *describe(void) { return "a \"quoted\"\n\\name"; }

static const char *prepare(const bench_call *call, int choice) {
  (void)call;
  return choice ? NULL : "none";
}

static void run(const bench_call *call) { (void)call; }

static void maximum(double *values, size_t count) { (void)values, (void)count; }

const bench_library library = {.open = open_library,
                               .close = do_nothing,
                               .describe = describe,
                               .prepare = prepare,
                               .run = run,
                               .barrier = do_nothing,
                               .maximum = maximum};

/* A benchmark of a library that claims to be the first of three ranks and moves nothing, which the
 * benchmark's checks must notice. */
#include "loop/benchmark.h"

static void open_library(bench_library *self, int *rank, int *size) {
  (void)self;
  *rank = 0;
  *size = 3;
}

static void do_nothing(bench_library *self) { (void)self; }

static const char *describe(bench_library *self) {
  (void)self;
  return "a \"quoted\"\n\\name";
}

static void run(void *state) { (void)state; }

static bench_prepared prepare(bench_library *self, const bench_call *call, int choice) {
  (void)self, (void)call;
  return (bench_prepared){.algorithm = choice ? NULL : "none", .run = run};
}

static void maximum(bench_library *self, double *values, size_t count) {
  (void)self, (void)values, (void)count;
}

int main(int argc, char **argv) {
  bench_library library = {.open = open_library,
                           .close = do_nothing,
                           .describe = describe,
                           .prepare = prepare,
                           .barrier = do_nothing,
                           .maximum = maximum};
  return benchmark_main(argc, argv, &library);
}

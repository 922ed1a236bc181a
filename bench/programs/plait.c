/* plait-bench: times plait by itself. */
#include "loop/benchmark.h"

int main(int argc, char **argv) {
  bench_library library = adapter_for_plait(NULL);
  return benchmark_main(argc, argv, &library);
}

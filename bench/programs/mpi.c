/* openmpi-bench: times MPI by itself. bench/compare needs it to measure the time of start-up. */
#include "loop/benchmark.h"

int main(int argc, char **argv) {
  bench_library library = adapter_for_mpi();
  return benchmark_main(argc, argv, &library);
}

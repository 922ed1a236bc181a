/* cost-model SHAPE BYTES [BYTES_PER_SECOND]: prints the seconds that an allreduce takes in the
 * simulator's cost model, and then the least that the wire allows. bench/model runs it. */
#include <stdio.h>
#include <stdlib.h>

#include "simulator/modelled_call.h"

int main(int count, char **arguments) {
  if (count != 3 && count != 4) {
    fputs("usage: cost-model SHAPE BYTES [BYTES_PER_SECOND]\n", stderr);
    return EXIT_FAILURE;
  }
  simulated_job *job = job_create((job_options){.shape = arguments[1], .without_data = true});
  uint64_t bytes = strtoull(arguments[2], NULL, 10);
  if (count == 4) job->network.bytes_per_us = strtod(arguments[3], NULL) / 1e6;
  plait_time time = model_call(job, PLAIT_ALLREDUCE, bytes).time;
  printf("%g %g\n", plait_time_to_seconds(time),
         wire_time(job, least_allreduce_bytes(job, bytes)) / PLAIT_SECOND);
  job_destroy(job);
  return EXIT_SUCCESS;
}

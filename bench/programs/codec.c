/* codec-bench: how fast one core encodes and decodes float32 for compression. It takes a tensor of
 * 25 MiB from memory in pieces as long as messages, and prints the median of 15 rounds. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "loop/round.h"
#include "reduce/compression.h"

enum { COUNT = 25 << 18, PIECE = 1 << 16, ROUNDS = 15 };

static double seconds_for(plait_compression form, float *tensor, float *residual) {
  static char message[2 * PIECE];
  const plait_dtype_row *float32 = plait_dtype_find((DLDataType){kDLFloat, 32, 1});
  for (size_t i = 0; i < COUNT; i++) tensor[i] = (float)(plait_hash(1, i) >> 40) / (1 << 23) - 1;
  plait_time start = plait_now();
  for (size_t first = 0; first < COUNT; first += PIECE) {
    plait_values values = {tensor + first, float32}, encoded = {message, NULL};
    plait_compressed_sum sum = {.form = form,
                                .kernels = plait_kernels_by_isa[plait_isa_choose(PLAIT_ISA_AUTO)],
                                .count = PIECE,
                                .sources = &values,
                                .source_count = 1,
                                .target = encoded,
                                .divisor = 1,
                                .residual = {residual ? residual + first : NULL, float32}};
    plait_compressed_sum_run(&sum);
    sum.sources = &encoded;
    sum.target = values;
    plait_compressed_sum_run(&sum);
  }
  return plait_time_to_seconds(plait_now() - start);
}

int main(void) {
  static float tensor[COUNT], residual[COUNT];
  printf("GB of float32 a second that one core encodes and then decodes, with %s kernels\n",
         plait_isa_name(plait_isa_choose(PLAIT_ISA_AUTO)));
  for (plait_compression form = PLAIT_COMPRESS_BFLOAT16; form <= PLAIT_COMPRESS_INT8; form++) {
    for (int feeds_back = 0; feeds_back < 2; feeds_back++) {
      double times[ROUNDS];
      for (int i = 0; i < ROUNDS; i++)
        times[i] = seconds_for(form, tensor, feeds_back ? residual : NULL);
      printf("%s%s: %.1f\n", plait_compression_name(form), feeds_back ? " with a residual" : "",
             sizeof tensor / round_median(times, ROUNDS) / 1e9);
    }
  }
  return EXIT_SUCCESS;
}

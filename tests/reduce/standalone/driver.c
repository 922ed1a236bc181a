/* Runs reducers for the suites, natively or under an emulator.
 *
 *   reduce-driver list        prints the instruction sets that can run
 *   reduce-driver check SET   compares one with the scalar kernels
 *   reduce-driver serve SET   reads lines "DTYPE REDUCTION SOURCES COUNT", each followed by that
 *                             many arrays, and answers "y" and the result, or "n" if undefined */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "reduce/reducers.h"

static bool answer(const instruction_set *set, char *request) {
  const char *dtype_name = strsep(&request, " "), *reduction = strsep(&request, " ");
  DLDataType dtype;
  if (!request || plait_dtype_from_name(dtype_name, &dtype) != PLAIT_OK) return false;
  size_t sources = strtoul(request, &request, 10), count = strtoul(request, NULL, 10);
  size_t bytes = plait_dtype_bytes(dtype, count);
  char *arrays = calloc(sources + 1, bytes);
  bool right = arrays && fread(arrays + bytes, bytes, sources, stdin) == sources;
  plait_reducer reducer;
  if (right && bind_reducer(&reducer, reduction, dtype, set->kernels)) {
    plait_reduce_args args =
        whole_reduction(arrays + bytes, bytes, (int32_t)sources, arrays, count);
    right = reducer.reduce(&reducer, &args) == 0 && putchar('y') != EOF &&
            fwrite(arrays, bytes, 1, stdout) == 1;
  } else {
    right = right && putchar('n') != EOF;
  }
  free(arrays);
  return right && fflush(stdout) == 0;
}

static bool serve(const instruction_set *set) {
  char request[128];
  while (fgets(request, sizeof request, stdin))
    if (!answer(set, request)) return false;
  return true;
}

int main(int count, char **words) {
  bool listing = count == 2 && strcmp(words[1], "list") == 0;
  for (const instruction_set *set = instruction_sets(); set->name; set++) {
    if (listing) puts(set->name);
    if (count != 3 || strcmp(words[2], set->name) != 0) continue;
    if (strcmp(words[1], "serve") == 0) return !serve(set);
    if (strcmp(words[1], "check") == 0)
      return !(agrees_with_scalar_at_any_length_and_position(set) &&
               gives_the_same_bits_in_two_levels(set) && ignores_and_keeps_the_float_mode(set));
  }
  if (!listing) (void)fputs("usage: reduce-driver list | check SET | serve SET\n", stderr);
  return listing ? 0 : 2;
}

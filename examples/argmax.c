/* A reduction of one's own: for each class, the best score and the rank that has it.
 *   plait-run -n 4 build/examples/argmax */
#include <err.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>

enum { CLASSES = 5 };

/* Two lanes of float32 make one element, which plait never splits. */
typedef struct {
  float score, rank;
} pair;
static const DLDataType pair_dtype = {kDLFloat, 32, 2};

/* x holds the earlier ranks, so of equal scores the lowest rank's wins. */
static int32_t keep_best(void *x, const void *y, size_t n, void *user) {
  (void)user;
  pair *best = x;
  const pair *other = y;
  for (size_t i = 0; i < n; i++)
    if (other[i].score > best[i].score) best[i] = other[i];
  return 0;
}

int main(void) {
  plait_comm *comm;
  plait_reduction *argmax = plait_reduction_create("argmax");
  if (!argmax || plait_reduction_set(argmax, pair_dtype, keep_best, NULL) != PLAIT_OK ||
      plait_comm_create(NULL, &comm) != PLAIT_OK)
    errx(EXIT_FAILURE, "%s", plait_last_error());
  int rank = plait_comm_rank(comm);

  pair pairs[CLASSES];
  for (int i = 0; i < CLASSES; i++) pairs[i] = (pair){(float)((rank + 1) * i % 7), (float)rank};
  DLTensor tensor = {.data = pairs,
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = pair_dtype,
                     .shape = (int64_t[]){CLASSES}};
  if (plait_allreduce(comm, &tensor, &tensor, argmax, NULL) != PLAIT_OK ||
      plait_comm_destroy(comm) != PLAIT_OK)
    errx(EXIT_FAILURE, "%s", plait_last_error());
  plait_reduction_destroy(argmax);

  for (int i = 0; rank == 0 && i < CLASSES; i++)
    printf("class %d: score %g at rank %g\n", i, pairs[i].score, pairs[i].rank);
  return EXIT_SUCCESS;
}

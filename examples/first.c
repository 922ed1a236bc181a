/* A first program: every rank gives three numbers and gets their sums.
 *   plait-run -n 4 build/examples/first */
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>

static void check(plait_status status) {
  if (status == PLAIT_OK) return;
  fprintf(stderr, "%s\n", plait_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  plait_comm *comm;
  check(plait_comm_create(NULL, &comm));
  int rank = plait_comm_rank(comm);

  float values[] = {1, (float)rank, 0.5f};
  int64_t shape[] = {3};
  DLTensor tensor = {
      .data = values, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  check(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL));
  printf("rank %d has %g %g %g\n", rank, values[0], values[1], values[2]);

  check(plait_comm_destroy(comm));
  return EXIT_SUCCESS;
}

/* Starts, sums one number over all ranks and exits: with plait, or built with WITH_MPI, with MPI.
 */
#include <stdlib.h>

#ifdef WITH_MPI
#include <mpi.h>

int main(void) {
  int sum = 1, size;
  MPI_Init(NULL, NULL);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return sum == size ? EXIT_SUCCESS : EXIT_FAILURE;
}
#else
#include <plait/plait.h>
#include <stdio.h>

int main(void) {
  int32_t sum = 1;
  DLTensor tensor = {.data = &sum, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
  plait_comm *comm = NULL;
  plait_status status = plait_comm_create(NULL, &comm);
  if (status == PLAIT_OK)
    status = plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL);
  int32_t size = plait_comm_size(comm);
  if (status == PLAIT_OK) status = plait_comm_destroy(comm);
  if (status != PLAIT_OK) fprintf(stderr, "%s\n", plait_last_error());
  return status == PLAIT_OK && sum == size ? EXIT_SUCCESS : EXIT_FAILURE;
}
#endif

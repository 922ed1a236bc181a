/* A user's MPI program: it succeeds if plait counts the two ranks. */
#include <plait/plait_mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  plait_comm *comm = NULL;
  int32_t count = 1;
  DLTensor tensor = {.data = &count, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
  if (plait_comm_create_from_mpi(MPI_COMM_WORLD, NULL, &comm) ||
      plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL))
    puts(plait_last_error());
  plait_status status = plait_comm_destroy(comm);
  MPI_Finalize();
  return status || count != 2;
}

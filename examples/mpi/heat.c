/* Heat spreads along a rod that is divided among the ranks. MPI exchanges the boundary cells, while
 * plait finds in the background how much the last step changed.
 *   mpirun -n 4 build/examples/heat
 *   PLAIT_TRANSPORT=mpi mpirun -n 4 build/examples/heat */
#include <math.h>
#include <plait/plait_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 8 }; /* on each rank, between two that belong to its neighbours */

static void check(plait_status status) {
  if (status == PLAIT_OK) return;
  fprintf(stderr, "%s\n", plait_last_error());
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void swap_edges(double *rod, int rank, int size) {
  int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[CELLS + 1], 1, MPI_DOUBLE, right, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&rod[CELLS], 1, MPI_DOUBLE, right, 0, &rod[0], 1, MPI_DOUBLE, left, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Gives the largest change of a cell. */
static double step(double *rod) {
  double before[CELLS + 2], change = 0;
  memcpy(before, rod, sizeof before);
  for (int i = 1; i <= CELLS; i++) {
    rod[i] = (before[i - 1] + before[i + 1]) / 2;
    change = fmax(change, fabs(rod[i] - before[i]));
  }
  return change;
}

static DLTensor scalar(double *value) {
  return (DLTensor){.data = value, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 64, 1}};
}

int main(int argc, char **argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  plait_comm *comm;
  check(plait_comm_create_from_mpi(MPI_COMM_WORLD, NULL, &comm));
  int rank = plait_comm_rank(comm), size = plait_comm_size(comm);

  /* One end is held at 100 degrees, and the other at 0. */
  double rod[CELLS + 2] = {rank == 0 ? 100 : 0};
  double change = INFINITY, largest = INFINITY;
  DLTensor reduced = scalar(&largest);
  int steps = 0;
  do {
    plait_request *request;
    largest = change;
    check(plait_allreduce(comm, &reduced, &reduced, plait_reduction_find("max"), &request));
    swap_edges(rod, rank, size);
    change = step(rod);
    steps++;
    check(plait_wait(request));
  } while (largest > 1e-4);

  double mean = 0;
  for (int i = 1; i <= CELLS; i++) mean += rod[i] / CELLS;
  reduced = scalar(&mean);
  check(plait_allreduce(comm, &reduced, &reduced, plait_reduction_find("avg"), NULL));
  plait_peer_info last = {.struct_size = sizeof last};
  check(plait_comm_get_peer(comm, size - 1, &last));
  if (rank == 0)
    printf("%.1f degrees on average after %d steps; rank %d was reached through %s\n", mean, steps,
           size - 1, last.transport);

  check(plait_comm_destroy(comm));
  MPI_Finalize();
  return EXIT_SUCCESS;
}

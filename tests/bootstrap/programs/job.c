/* A job for the launchers to start: job LAUNCHER SIZE [HOSTS]. It makes communicators one after
 * another and side by side, and fails unless it finds itself started as its arguments say.
 *
 * Built with WITH_MPI it uses MPI too, from before plait's first communicator, or with
 * MPI_ORDER=late from after it. Built without, it loads the library in MPI_LIBRARY, if that is set,
 * after its first communicator, as Python would. With LINGER set, rank 1 is slow to exit. */
#include <dlfcn.h>
#include <plait/plait.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "job: %s; last error: %s\n", what, plait_last_error());
  exit(EXIT_FAILURE);
}

static void sum_ranks(plait_comm *comm) {
  int32_t size = plait_comm_size(comm);
  int32_t value = plait_comm_rank(comm) + 1;
  DLTensor tensor = {.data = &value, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
  require(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL) == PLAIT_OK,
          "allreduce failed");
  require(value == size * (size + 1) / 2, "the sum is wrong");
}

static plait_comm *start(char **expected) {
  plait_comm *comm;
  require(plait_comm_create(NULL, &comm) == PLAIT_OK, "no communicator");
  plait_peer_info last = {.struct_size = sizeof last};
  require(plait_comm_get_peer(comm, plait_comm_size(comm) - 1, &last) == PLAIT_OK, "no peer");
  require(strcmp(last.launcher, expected[0]) == 0, last.launcher);
  require(plait_comm_size(comm) == strtol(expected[1], NULL, 10), "the size is wrong");
  require(last.host + 1 == (expected[2] ? strtol(expected[2], NULL, 10) : 1),
          "the hosts are wrong");
  sum_ranks(comm);
  return comm;
}

static void end(plait_comm *comm) {
  sum_ranks(comm);
  require(plait_comm_destroy(comm) == PLAIT_OK, "destroy failed");
}

static void call_mpi(const char *name) {
  const char *path = getenv("MPI_LIBRARY");
  if (!path) return;
  void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  require(library, dlerror());
  void *function = dlsym(library, name);
  require(function, name);
  if (strcmp(name, "MPI_Init") == 0)
    require((*(int (**)(int *, char ***)) & function)(NULL, NULL) == 0, name);
  else
    require((*(int (**)(void)) & function)() == 0, name);
}

int main(int count, char **arguments) {
  require(count >= 3, "usage: job LAUNCHER SIZE [HOSTS]");
#ifdef WITH_MPI
  const char *order = getenv("MPI_ORDER");
  bool late = order && strcmp(order, "late") == 0;
  if (!late) MPI_Init(NULL, NULL);
#endif
  end(start(arguments + 1));
#ifdef WITH_MPI
  if (late) MPI_Init(NULL, NULL);
#endif
  call_mpi("MPI_Init");
  plait_comm *first = start(arguments + 1);
  plait_comm *second = start(arguments + 1);
  int32_t rank = plait_comm_rank(first);
  end(first);
#ifdef WITH_MPI
  int sum = 1, mpi_rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank);
  require(sum == plait_comm_size(second) && mpi_rank == rank, "MPI and plait disagree");
  MPI_Finalize();
#endif
  call_mpi("MPI_Finalize");
  end(second);
  if (rank == 1 && getenv("LINGER")) sleep(1);
  if (rank == 0) puts("the job went well");
  return EXIT_SUCCESS;
}

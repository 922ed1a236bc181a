/* Making communicators from MPI's, and what is refused. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "mpi/mpirun.h"
#include "mpi/profiling.h"
#include "support/calls.h"

#define CHECK_REFUSED(mpi_comm, config, status, ...)                                          \
  do {                                                                                        \
    plait_comm *refused = (plait_comm *)&refused;                                             \
    CHECK_FAILS(plait_comm_create_from_mpi(mpi_comm, config, &refused), status, __VA_ARGS__); \
    CHECK(!refused);                                                                          \
  } while (0)

static void use_and_destroy(plait_comm *comm) {
  check_every_kind(comm, 0);
  CHECK_OK(plait_comm_destroy(comm));
}

/* The environment's RANK and WORLD_SIZE are those of the whole job. */
static void use_subcommunicators(test_rank *self) {
  begin_mpi(self, MPI_THREAD_MULTIPLE);
  const int members[2][3] = {{4, 2, 0}, {3, 1}};
  MPI_Comm part;
  MPI_Comm_split(MPI_COMM_WORLD, self->rank % 2, -self->rank, &part);
  plait_comm *comm = create_from(part, NULL);
  PMPI_Comm_free(&part);
  CHECK_EQUAL(plait_comm_size(comm), 3 - self->rank % 2);
  for (int rank = 0; rank < plait_comm_size(comm); rank++) {
    int member = members[self->rank % 2][rank];
    CHECK_EQUAL(peer_of(comm, rank).pid, rank_pid(member));
    CHECK_CONTAINS(peer_of(comm, rank).transport, member == self->rank ? "self"
                                                  : self->hosts[member] == self->hosts[self->rank]
                                                      ? "shm"
                                                      : "mpi");
  }
  use_and_destroy(comm);
  CHECK(profile.sends > 0);
  use_and_destroy(create_from(MPI_COMM_SELF, NULL));
  end_mpi();
}

Test(creation, takes_the_ranks_of_any_intracommunicator) {
  run_under_mpirun((test_job){.size = 5, .hosts = "aaabb", .transport = " MPI "},
                   use_subcommunicators);
}

static void use_one_thread(test_rank *self) {
  begin_mpi(self, MPI_THREAD_FUNNELED);
  CHECK_REFUSED(MPI_COMM_WORLD, NULL, PLAIT_ERR_UNSUPPORTED, "only MPI_THREAD_FUNNELED",
                "MPI_THREAD_MULTIPLE");
  plait_comm *comm = create_from(MPI_COMM_WORLD, "auto");
  CHECK_CONTAINS(peer_of(comm, 1 - self->rank).transport, "tcp");
  end_mpi();
  use_and_destroy(comm);
}

Test(creation, only_the_mpi_transport_needs_threads_or_mpi_afterwards) {
  run_under_mpirun((test_job){.size = 2, .hosts = "ab", .transport = "mpi"}, use_one_thread);
}

static void pass_bad_communicators(test_rank *self) {
  CHECK_REFUSED(MPI_COMM_WORLD, NULL, PLAIT_ERR_ARGUMENT, "not initialised");
  begin_mpi(self, MPI_THREAD_SINGLE);
  CHECK_REFUSED(MPI_COMM_NULL, NULL, PLAIT_ERR_ARGUMENT, "MPI_COMM_NULL");
  MPI_Comm inter;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - self->rank, 0, &inter);
  CHECK_REFUSED(inter, NULL, PLAIT_ERR_ARGUMENT, "intercommunicator");
  PMPI_Comm_free(&inter);
  profile.failing_function = "MPI_Comm_dup";
  CHECK_REFUSED(MPI_COMM_WORLD, NULL, PLAIT_ERR_SYSTEM, "MPI_Comm_dup failed");
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
  CHECK(handler == MPI_ERRORS_ARE_FATAL);
  end_mpi();
  CHECK_REFUSED(MPI_COMM_WORLD, NULL, PLAIT_ERR_ARGUMENT, "MPI_Finalize");
}

Test(creation, refuses_anything_but_a_valid_intracommunicator) {
  run_under_mpirun((test_job){.size = 2}, pass_bad_communicators);
}

static void misconfigure_one_rank(test_rank *self) {
  begin_mpi(self, MPI_THREAD_MULTIPLE);
  plait_config good, bad;
  plait_config_init(&good);
  const plait_config *config = self->rank == 1 ? &bad : &good;
  const char *blame = self->rank == 1 ? "" : "rank 1 cannot";

  bad = good;
  bad.isa = "abacus";
  CHECK_REFUSED(MPI_COMM_WORLD, config, PLAIT_ERR_ARGUMENT, blame, "abacus");
  bad = good;
  bad.rank = 2;
  CHECK_REFUSED(MPI_COMM_WORLD, config, PLAIT_ERR_ARGUMENT, blame, "rank 1 of 3");
  bad = good;
  bad.transport = "auto";
  CHECK_REFUSED(MPI_COMM_WORLD, config, PLAIT_ERR_MISMATCH, "PLAIT_TRANSPORT");
  /* This one shows only after the ranks have exchanged their addresses. */
  bad = good;
  bad.trace = "/dev/null/trace";
  CHECK_REFUSED(MPI_COMM_WORLD, config, PLAIT_ERR_ARGUMENT, blame, "/dev/null/trace");
  plait_comm *comm;
  CHECK_FAILS(plait_comm_create_from_mpi(MPI_COMM_WORLD, NULL, self->rank == 1 ? NULL : &comm),
              PLAIT_ERR_ARGUMENT, blame, "comm is NULL");

  use_and_destroy(create_from(MPI_COMM_WORLD, NULL));
  end_mpi();
}

Test(creation, fails_on_every_rank_with_the_cause_of_one) {
  run_under_mpirun((test_job){.size = 3, .hosts = "aba", .transport = "mpi"},
                   misconfigure_one_rank);
}

Test(creation, without_an_mpi_communicator_refuses_the_mpi_transport) {
  setenv("PLAIT_TRANSPORT", "mpi", 1);
  plait_comm *comm;
  CHECK_FAILS(plait_comm_create(NULL, &comm), PLAIT_ERR_ARGUMENT, "PLAIT_TRANSPORT",
              "plait_comm_create_from_mpi");
}

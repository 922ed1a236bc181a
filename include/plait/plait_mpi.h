/* plait for programs that use MPI. Link with libplait_mpi and libplait. */
#ifndef PLAIT_PLAIT_MPI_H
#define PLAIT_PLAIT_MPI_H

#include <mpi.h>
#include <plait/plait.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Creates a communicator with the same ranks as `mpi_comm`, which may be any intracommunicator.
 * This is a blocking MPI collective on `mpi_comm`, and it succeeds on all ranks or on none.
 * `mpi_comm` may be freed afterwards. `config` may be NULL, and needs no rank, size, master address
 * or store.
 *
 * With the transport "mpi", data between hosts moves through MPI, which must then provide
 * MPI_THREAD_MULTIPLE. With any other transport plait never calls MPI after this function returns,
 * and any thread level will do. */
PLAIT_API plait_status plait_comm_create_from_mpi(MPI_Comm mpi_comm, const plait_config *config,
                                                  PLAIT_GIVE plait_comm **comm);

#ifdef __cplusplus
}
#endif

#endif

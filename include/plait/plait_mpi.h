/* plait for programs that use MPI. Link with libplait_mpi and libplait. */
#ifndef PLAIT_PLAIT_MPI_H
#define PLAIT_PLAIT_MPI_H

#include <mpi.h>
#include <plait/plait.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a communicator with the ranks of any intracommunicator, in their order. It is a blocking
 * MPI collective on `mpi_comm`, which may be freed afterwards, and it succeeds on all ranks or on
 * none. `config` may be NULL; its rank, size and rendezvous are not needed.
 *
 * With the transport "mpi", data between hosts moves through MPI, which must then provide
 * MPI_THREAD_MULTIPLE. With any other, no MPI call follows this one, and any thread level will do.
 */
PLAIT_API plait_status plait_comm_create_from_mpi(MPI_Comm mpi_comm, const plait_config *config,
                                                  PLAIT_GIVE plait_comm **comm);

#ifdef __cplusplus
}
#endif

#endif

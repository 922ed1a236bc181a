/* PMIx, through which Open MPI's mpirun, prterun, jsrun, PALS and Slurm's pmix plugin tell a
 * process about its job. Every function is PLAIT_ERR_UNSUPPORTED if the library or the server is
 * missing. */
#ifndef PLAIT_BOOTSTRAP_LAUNCHER_PMIX_H
#define PLAIT_BOOTSTRAP_LAUNCHER_PMIX_H

#include "bootstrap/exchange.h"

/* While a process has at least one client, it has a session with the launcher's server. */
typedef struct plait_pmix_client plait_pmix_client;

plait_status plait_pmix_connect(plait_pmix_client **client, int32_t *rank, int32_t *size);
/* NULL is accepted. It leaves the last error alone. */
void plait_pmix_disconnect(plait_pmix_client *client);

/* It is also PLAIT_ERR_UNSUPPORTED if the server knows this process by another rank or size. */
plait_status plait_pmix_exchange_open(const plait_settings *settings, int32_t rank, int32_t size,
                                      plait_exchange **exchange);

#endif

/* PMI-1, the lines of text that MPICH's mpiexec and Slurm's pmi2 plugin answer, on the socket in
 * PMI_FD or at the address in PMI_PORT. Both functions are PLAIT_ERR_UNSUPPORTED if this process
 * cannot use it. */
#ifndef PLAIT_BOOTSTRAP_LAUNCHER_PMI_H
#define PLAIT_BOOTSTRAP_LAUNCHER_PMI_H

#include "bootstrap/exchange.h"

/* Asks the server in PMI_PORT. */
plait_status plait_pmi_get_rank(const plait_settings *settings, int32_t *rank, int32_t *size);

/* A process may have inherited either variable from an outer launcher, so the caller chooses. */
plait_status plait_pmi_exchange_open(const plait_settings *settings, bool on_port,
                                     plait_exchange **exchange);

#endif

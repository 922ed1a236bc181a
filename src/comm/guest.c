/* The two functions that the core exports for libplait_mpi. */
#include "comm/guest.h"

#include <string.h>

#include "comm/comm.h"

plait_status plait_private_comm_create(const plait_config *config, const plait_guest *guest,
                                       plait_comm **comm) {
  if (strcmp(guest->version, PLAIT_VERSION) == 0) return plait_comm_open_job(config, guest, comm);
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "libplait_mpi is version %s, but libplait is %s",
                    guest->version, PLAIT_VERSION);
}

void plait_private_error_set(const char *message) { plait_error_set("%s", message); }

/* The two functions that the core exports for libplait_mpi. */
#include "comm/plugin.h"

#include <string.h>

#include "comm/lifecycle.h"

plait_status plait_private_comm_create(const plait_config *config, const plait_plugin *plugin,
                                       plait_comm **comm) {
  if (strcmp(plugin->version, PLAIT_VERSION) == 0)
    return plait_comm_open_world(config, plugin, comm);
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "libplait_mpi is version %s, but libplait is %s",
                    plugin->version, PLAIT_VERSION);
}

void plait_private_error_set(const char *message) { plait_error_set("%s", message); }

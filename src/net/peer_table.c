/* Releases what a peer table owns. */
#include "net/peer_table.h"

#include <stdlib.h>

#include "base/descriptor.h"

void plait_peer_table_free(plait_peer_table *peers) {
  plait_close(peers->local_listener);
  for (int32_t i = 0; i < peers->listener_count; i++) plait_close(peers->listeners[i]);
  free(peers->entries);
  *peers = (plait_peer_table){.local_listener = -1};
}

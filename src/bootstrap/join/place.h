/* Where newcomers find a job: the store or the address of its settings.
 *
 * In a store, rank 0 announces its listeners under the key plait.grow. At an address, it listens
 * there, and on a Unix socket that is named after the port. */
#ifndef PLAIT_BOOTSTRAP_JOIN_PLACE_H
#define PLAIT_BOOTSTRAP_JOIN_PLACE_H

#include "bootstrap/join/protocol.h"
#include "bootstrap/store/store.h"

/* It must not move while it is open. */
typedef struct {
  const plait_settings *settings;
  plait_url url;
  plait_store_client store; /* zeroed if the place is an address, which is then url.endpoint */
  bool is_directory;
  plait_rank_info own; /* this process; on rank 0, its announcement */
  bool has_announced;
} plait_join_place;

/* Borrows the settings. Whether or not this succeeds, close the place. */
plait_status plait_join_place_open(plait_join_place *place, const plait_settings *settings);
/* Removes this process's announcement, and may change the last error. */
void plait_join_place_close(plait_join_place *place);

static inline bool plait_join_place_is_store(const plait_join_place *place) {
  return place->store.calls.get != NULL;
}

/* ---- On rank 0 ---- */

/* Listens, and announces it. The listeners go into an empty table, also on failure. It listens on
 * the network only if a newcomer from there could prove itself. */
plait_status plait_join_place_listen(plait_join_place *place, plait_peer_table *listening);
/* In a directory: fails unless the newcomer has written its request there, and removes that. */
plait_status plait_join_place_check_request(plait_join_place *place,
                                            const plait_join_request *request);

/* ---- On a newcomer ---- */

/* Where rank 0 listens, if it lives. A socket's name is given only if that is on this machine.
 * PLAIT_ERR_PEER_LOST if that cannot be told yet. */
plait_status plait_join_place_find(plait_join_place *place, plait_rank_info *announced);
/* These do nothing but in a directory. */
plait_status plait_join_place_write_request(plait_join_place *place,
                                            const plait_join_request *request);
void plait_join_place_remove_request(plait_join_place *place, const plait_join_request *request);

#endif

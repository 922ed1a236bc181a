/* The registration cache of a shared-memory link: which regions from plait_alloc each end has
 * mapped of the other. A region is registered when a zero-copy send first uses it: its descriptor
 * goes over the link's socket, and the peer maps it. It stays mapped until its entry is needed for
 * another region, or until the link's first zero-copy send after the region was freed. The sender
 * chooses the entries, in rotation, so the two ends never have to negotiate. */
#ifndef PLAIT_SHM_REGISTRATION_CACHE_H
#define PLAIT_SHM_REGISTRATION_CACHE_H

#include "link.h"
#include "shm/notification.h"

/* An address in one of the sender's regions, in the form in which it is sent. */
typedef struct {
  uint32_t entry; /* PLAIT_REGISTRATION_ENTRIES means no address */
  /* The number of the sender's last change to the cache. Changes travel on the socket and messages
   * in shared memory, so a receiver may have to read the socket first. */
  uint64_t change;
  uint64_t offset;
} plait_remote_address;

/* It starts zeroed, except for `socket`. */
typedef struct {
  plait_stream *socket; /* the link's, which the link closes */
  uint64_t changes_sent, changes_received, registrations_sent;
  uint64_t freed_regions; /* this process's count, when the entries were last checked against it */
  bool mapping_failed;    /* the peer registered a region that this process could not map */
  struct plait_registration_entry *entries; /* allocated at the first registration by either end */
} plait_registration_cache;

/* Finds the remote address of `buffer`, and registers its region if the peer does not have it.
 * Returns false if that is not possible now. `sent` and `released` count the link's outgoing
 * messages, and the address is for the next one. An entry is reused only when the peer has released
 * the last message that refers to it. */
bool plait_registration_cache_export(plait_registration_cache *cache, plait_remote_buffer buffer,
                                     uint32_t sent, uint32_t released,
                                     plait_remote_address *address);

/* Returns where the peer's buffer is mapped in this process, or NULL unless all of it lies in a
 * region that the peer has registered. */
char *plait_registration_cache_resolve(plait_registration_cache *cache,
                                       plait_remote_address address, size_t bytes);

/* Reads all that is on the socket: maps and unmaps regions, and discards the wake-ups. Returns
 * false once the peer is gone, or a region cannot be mapped. */
bool plait_registration_cache_drain_socket(plait_registration_cache *cache);

void plait_registration_cache_free(plait_registration_cache *cache);

#endif

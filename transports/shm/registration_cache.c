/* Registers this process's regions with the peer, and maps those that the peer registers. */
#include "shm/registration_cache.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "memory/region.h"
#include "memory/segment.h"
#include "shm/notification.h"

/* The two directions share one array, but use its entries independently. */
typedef struct plait_registration_entry {
  uint64_t own_region;   /* the id of the region that this end registered here, or 0 */
  uint32_t registration; /* the number of that registration */
  uint32_t last_message; /* the index of the last message that refers to that region */
  char *peer_memory;     /* the region that the peer registered here, or NULL */
  size_t peer_bytes;
} cache_entry;

static bool allocate_entries(plait_registration_cache *cache) {
  if (!cache->entries) cache->entries = calloc(PLAIT_REGISTRATION_ENTRIES, sizeof(cache_entry));
  return cache->entries != NULL;
}

static bool map_peer_region(plait_registration_cache *cache, plait_shm_notification notification,
                            int descriptor) {
  void *memory = NULL;
  if (notification.entry >= PLAIT_REGISTRATION_ENTRIES || !allocate_entries(cache) ||
      plait_segment_map(descriptor, notification.bytes, &memory) != PLAIT_OK)
    return false;
  cache_entry *entry = &cache->entries[notification.entry];
  if (entry->peer_memory) munmap(entry->peer_memory, entry->peer_bytes);
  entry->peer_memory = memory;
  entry->peer_bytes = notification.bytes;
  cache->registrations_received++;
  return true;
}

bool plait_registration_cache_drain_socket(plait_registration_cache *cache) {
  for (;;) {
    plait_shm_notification notification = {0};
    int descriptor = -1;
    ssize_t size = plait_stream_outcome(plait_receive_descriptor(
        cache->socket->descriptor, &notification, sizeof notification, &descriptor));
    bool valid = size == sizeof notification &&
                 (notification.bytes == 0 || map_peer_region(cache, notification, descriptor));
    plait_close(descriptor);
    cache->mapping_failed |= size == sizeof notification && !valid;
    if (!valid) return size == 0;
  }
}

static cache_entry *register_region(plait_registration_cache *cache, const plait_region *region,
                                    uint32_t sent, uint32_t released) {
  plait_shm_notification notification = {cache->registrations_sent % PLAIT_REGISTRATION_ENTRIES,
                                         region->bytes};
  cache_entry *entry = &cache->entries[notification.entry];
  bool in_use = entry->own_region && entry->last_message - released <= sent - released;
  if (in_use || plait_send_descriptor(cache->socket->descriptor, &notification, sizeof notification,
                                      region->descriptor) != sizeof notification)
    return NULL;
  entry->own_region = region->id;
  entry->registration = ++cache->registrations_sent;
  return entry;
}

bool plait_registration_cache_export(plait_registration_cache *cache, plait_remote_buffer buffer,
                                     uint32_t sent, uint32_t released,
                                     plait_remote_address *address) {
  PLAIT_ASSERT(plait_region_holds(buffer.region, buffer.span, 1));
  PLAIT_ASSERT(buffer.region->claimed && !buffer.region->revoked_end);
  if (!allocate_entries(cache)) return false;
  cache_entry *entry = cache->entries;
  const cache_entry *end = entry + PLAIT_MIN(cache->registrations_sent, PLAIT_REGISTRATION_ENTRIES);
  while (entry < end && entry->own_region != buffer.region->id) entry++;
  if (entry == end) entry = register_region(cache, buffer.region, sent, released);
  if (!entry) return false;
  entry->last_message = sent;
  *address = (plait_remote_address){(uint32_t)(entry - cache->entries), entry->registration,
                                    (uint64_t)(buffer.span - buffer.region->memory)};
  return true;
}

char *plait_registration_cache_resolve(plait_registration_cache *cache,
                                       plait_remote_address address, size_t bytes) {
  if (address.registration > cache->registrations_received)
    plait_registration_cache_drain_socket(cache);
  if (address.registration > cache->registrations_received || !cache->entries ||
      address.entry >= PLAIT_REGISTRATION_ENTRIES)
    return NULL;
  const cache_entry *entry = &cache->entries[address.entry];
  bool inside = address.offset < entry->peer_bytes && bytes <= entry->peer_bytes - address.offset;
  return inside ? entry->peer_memory + address.offset : NULL;
}

void plait_registration_cache_free(plait_registration_cache *cache) {
  for (size_t i = 0; cache->entries && i < PLAIT_REGISTRATION_ENTRIES; i++)
    if (cache->entries[i].peer_memory)
      munmap(cache->entries[i].peer_memory, cache->entries[i].peer_bytes);
  free(cache->entries);
}

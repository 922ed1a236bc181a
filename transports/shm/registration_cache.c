/* Registers this process's regions with the peer, and maps those that the peer registers. */
#include "shm/registration_cache.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "memory/region.h"
#include "memory/segment.h"

/* The two directions share one array, but use its entries independently. */
typedef struct plait_registration_entry {
  uint64_t own_region;    /* the id of the region that this end registered here, or 0 */
  const char *own_memory; /* that region's address */
  uint32_t last_message;  /* the index of the last message that refers to that region */
  char *peer_memory;      /* the region that the peer registered here, or NULL */
  size_t peer_bytes;
} cache_entry;

static bool allocate_entries(plait_registration_cache *cache) {
  if (!cache->entries) cache->entries = calloc(PLAIT_REGISTRATION_ENTRIES, sizeof(cache_entry));
  return cache->entries != NULL;
}

static bool deregisters(const plait_shm_notification *notification, size_t entry) {
  return notification->deregistered[entry / 64] >> entry % 64 & 1;
}

/* ---- The peer's regions ---- */

static void unmap_peer_region(cache_entry *entry) {
  if (entry->peer_memory) munmap(entry->peer_memory, entry->peer_bytes);
  entry->peer_memory = NULL;
  entry->peer_bytes = 0;
}

static bool apply_change(plait_registration_cache *cache,
                         const plait_shm_notification *notification, int descriptor) {
  if (notification->entry >= PLAIT_REGISTRATION_ENTRIES || !allocate_entries(cache)) return false;
  for (size_t i = 0; i < PLAIT_REGISTRATION_ENTRIES; i++)
    if (deregisters(notification, i)) unmap_peer_region(&cache->entries[i]);
  if (notification->bytes > 0) {
    cache_entry *entry = &cache->entries[notification->entry];
    void *memory = NULL;
    unmap_peer_region(entry);
    if (plait_segment_map(descriptor, notification->bytes, &memory) != PLAIT_OK) return false;
    entry->peer_memory = memory;
    entry->peer_bytes = notification->bytes;
  }
  cache->changes_received = notification->number;
  return true;
}

bool plait_registration_cache_drain_socket(plait_registration_cache *cache) {
  for (;;) {
    plait_shm_notification notification = {0};
    int descriptor = -1;
    ssize_t size = plait_stream_outcome(plait_receive_descriptor(
        cache->socket->descriptor, &notification, sizeof notification, &descriptor));
    bool valid = size == sizeof notification &&
                 (notification.number == 0 || apply_change(cache, &notification, descriptor));
    plait_close(descriptor);
    cache->mapping_failed |= size == sizeof notification && !valid;
    if (!valid) return size == 0;
  }
}

char *plait_registration_cache_resolve(plait_registration_cache *cache,
                                       plait_remote_address address, size_t bytes) {
  if (address.change > cache->changes_received) plait_registration_cache_drain_socket(cache);
  if (address.change > cache->changes_received || !cache->entries ||
      address.entry >= PLAIT_REGISTRATION_ENTRIES)
    return NULL;
  const cache_entry *entry = &cache->entries[address.entry];
  bool inside = address.offset < entry->peer_bytes && bytes <= entry->peer_bytes - address.offset;
  return inside ? entry->peer_memory + address.offset : NULL;
}

/* ---- This process's regions ---- */

static bool is_in_use(const cache_entry *entry, uint32_t sent, uint32_t released) {
  return entry->own_region && entry->last_message - released <= sent - released;
}

static size_t entries_used(const plait_registration_cache *cache) {
  return PLAIT_MIN(cache->registrations_sent, PLAIT_REGISTRATION_ENTRIES);
}

static bool mark_freed(const plait_registration_cache *cache, plait_regions *set, uint32_t sent,
                       uint32_t released, plait_shm_notification *notification) {
  bool any = false;
  for (size_t i = 0; i < entries_used(cache); i++) {
    const cache_entry *entry = &cache->entries[i];
    if (!entry->own_region || is_in_use(entry, sent, released) ||
        plait_regions_has(set, entry->own_memory, entry->own_region))
      continue;
    notification->deregistered[i / 64] |= UINT64_C(1) << i % 64;
    any = true;
  }
  return any;
}

static bool send_change(plait_registration_cache *cache, plait_shm_notification *notification,
                        const plait_region *region) {
  notification->number = cache->changes_sent + 1;
  ssize_t size = notification->bytes > 0
                     ? plait_send_descriptor(cache->socket->descriptor, notification,
                                             sizeof *notification, region->descriptor)
                     : plait_stream_send(cache->socket,
                                         &(struct iovec){notification, sizeof *notification}, 1);
  if (size != sizeof *notification) return false;
  cache->changes_sent++;
  for (size_t i = 0; i < entries_used(cache); i++)
    if (deregisters(notification, i)) cache->entries[i].own_region = 0;
  return true;
}

/* Deregisters the regions that have been freed, and registers `region` unless it has an `entry`.
 * Gives its entry, or NULL. */
static cache_entry *update(plait_registration_cache *cache, const plait_region *region,
                           cache_entry *entry, uint32_t sent, uint32_t released) {
  plait_shm_notification notification = {0};
  uint64_t freed = region->set->freed;
  bool any_freed = freed != cache->freed_regions &&
                   mark_freed(cache, region->set, sent, released, &notification);
  if (!entry) {
    notification.entry = cache->registrations_sent % PLAIT_REGISTRATION_ENTRIES;
    notification.bytes = region->bytes;
    if (is_in_use(&cache->entries[notification.entry], sent, released)) return NULL;
  }
  if ((any_freed || !entry) && !send_change(cache, &notification, region)) return entry;
  cache->freed_regions = freed;
  if (entry) return entry;
  cache->registrations_sent++;
  entry = &cache->entries[notification.entry];
  entry->own_region = region->id;
  entry->own_memory = region->memory;
  return entry;
}

bool plait_registration_cache_export(plait_registration_cache *cache, plait_remote_buffer buffer,
                                     uint32_t sent, uint32_t released,
                                     plait_remote_address *address) {
  PLAIT_ASSERT(plait_region_holds(buffer.region, buffer.span, 1));
  PLAIT_ASSERT(buffer.region->claimed && !buffer.region->revoked_end);
  if (!allocate_entries(cache)) return false;
  cache_entry *entry = NULL;
  for (size_t i = 0; !entry && i < entries_used(cache); i++)
    if (cache->entries[i].own_region == buffer.region->id) entry = &cache->entries[i];
  if (!entry || cache->freed_regions != buffer.region->set->freed)
    entry = update(cache, buffer.region, entry, sent, released);
  if (!entry) return false;
  entry->last_message = sent;
  *address = (plait_remote_address){(uint32_t)(entry - cache->entries), cache->changes_sent,
                                    (uint64_t)(buffer.span - buffer.region->memory)};
  return true;
}

void plait_registration_cache_free(plait_registration_cache *cache) {
  for (size_t i = 0; cache->entries && i < PLAIT_REGISTRATION_ENTRIES; i++)
    unmap_peer_region(&cache->entries[i]);
  free(cache->entries);
}

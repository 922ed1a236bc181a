/* A region is one allocation from plait_alloc. Peers on the same host can map it, so a link can
 * send from it without a copy. */
#ifndef PLAIT_MEMORY_REGION_H
#define PLAIT_MEMORY_REGION_H

#include <plait/plait.h>
#include <stdatomic.h>

#include "base/common.h"
#include "base/mutex.h"

/* The regions that were allocated through one context, or those grown from it. Memory may outlive
 * them, so the set is freed when all have released it and its last region has been freed. */
typedef struct {
  plait_mutex lock; /* guards the other fields; the atomic ones may be read without it */
  struct plait_region **regions; /* sorted by address */
  _Atomic size_t count;
  size_t capacity;
  _Atomic uint64_t freed; /* how many regions have been freed */
  uint64_t last_id;
  int32_t contexts; /* that have not released it */
} plait_regions;

typedef struct plait_region {
  char *memory;
  size_t bytes;
  uint64_t id; /* unique in its set, and never reused */
  int descriptor;
  uint32_t generation; /* plait_fork_generation() in the process that allocated it */
  plait_regions *set;
  _Atomic bool claimed;
  /* The offset at which the last revoked page ends, or 0. A region with revoked pages stays claimed
   * for ever, and so serves as ordinary memory. */
  size_t revoked_end;
} plait_region;

/* Returns NULL if memory is short. */
plait_regions *plait_regions_create(void);
plait_regions *plait_regions_retain(plait_regions *set);
/* NULL is accepted. */
void plait_regions_release(plait_regions *set);

/* The memory is zeroed, and aligned to a page. */
plait_status plait_region_allocate(plait_regions *set, size_t bytes, void **memory);
void plait_region_free(void *memory);
/* The region that holds `address`, or NULL. */
plait_region *plait_regions_find(plait_regions *set, const void *address);
/* Whether the region that had this address and id has not been freed. */
bool plait_regions_has(plait_regions *set, const void *address, uint64_t id);

static inline bool plait_region_holds(const plait_region *region, const char *span, size_t bytes) {
  uintptr_t offset = (uintptr_t)span - (uintptr_t)region->memory;
  return offset < region->bytes && bytes <= region->bytes - offset;
}

/* ---- Zero-copy sends ---- */

/* A call claims a region before it lets peers access it, and only one call at a time can. Returns
 * false if another call has the claim, or if the region has been revoked. */
bool plait_region_claim(plait_region *region);
void plait_region_unclaim(plait_region *region);
/* Ends the peers' access to a span of a claimed region, after a call has failed. This process gets
 * private pages with the same bytes. Peers keep the old pages, so they can neither write to the
 * memory nor see it change. Several spans must be revoked in the order of their addresses. */
void plait_region_revoke(plait_region *region, const char *span, size_t bytes);

#endif

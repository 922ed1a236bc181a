/* Memory from plait_alloc, which a link can lend to its peer instead of copying from it. */
#ifndef PLAIT_MEMORY_REGION_H
#define PLAIT_MEMORY_REGION_H

#include <plait/plait.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/common.h"

/* A process's regions for one job. It lives until the job and all of them are gone. */
typedef struct {
  pthread_mutex_t lock;
  struct plait_region **regions; /* by address */
  _Atomic size_t count;
  size_t capacity;
  uint64_t made;
  bool orphaned;
} plait_regions;

typedef struct plait_region {
  char *memory;
  size_t bytes;
  uint64_t id; /* never used again in its set */
  int descriptor;
  uint32_t generation;
  plait_regions *set;
  _Atomic bool claimed;
  bool revoked; /* it stays claimed for good, and so serves as ordinary memory */
} plait_region;

/* NULL without memory. */
plait_regions *plait_regions_create(void);
/* NULL is accepted. */
void plait_regions_release(plait_regions *set);

/* Zeroed, and aligned to a page. */
plait_status plait_region_allocate(plait_regions *set, size_t bytes, void **memory);
void plait_region_free(void *memory);
/* The region that holds `address`, or NULL. */
plait_region *plait_regions_find(plait_regions *set, const void *address);

static inline bool plait_region_holds(const plait_region *region, const char *span, size_t bytes) {
  uintptr_t offset = (uintptr_t)span - (uintptr_t)region->memory;
  return offset < region->bytes && bytes <= region->bytes - offset;
}

/* ---- Lending, by one call at a time ---- */

/* False if another call has it, or it is cut off. */
bool plait_region_claim(plait_region *region);
void plait_region_unclaim(plait_region *region);
/* Gives this process pages of its own for [first, end), with the same bytes. Peers keep the old
 * ones, so they can neither write to the memory nor see it change. */
void plait_region_revoke(plait_region *region, const char *first, const char *end);

#endif

/* Each region is a shared segment of its own. Its plait_region lies in a private page just before
 * it, so that plait_free needs nothing but the address. */
#include "memory/region.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "memory/segment.h"
#include "os/memory.h"

static size_t page_bytes(void) { return (size_t)getpagesize(); }

plait_regions *plait_regions_create(void) {
  plait_regions *set = malloc(sizeof *set);
  if (set) *set = (plait_regions){.contexts = 1, .lock = PLAIT_MUTEX_INITIALIZER};
  return set;
}

static void unlock_and_free_if_unused(plait_regions *set) {
  PLAIT_ASSERT(plait_mutex_is_held(&set->lock));
  bool unused = set->contexts == 0 && set->count == 0;
  plait_mutex_unlock(&set->lock);
  if (!unused) return;
  free(set->regions);
  free(set);
}

plait_regions *plait_regions_retain(plait_regions *set) {
  plait_mutex_lock(&set->lock);
  set->contexts++;
  plait_mutex_unlock(&set->lock);
  return set;
}

void plait_regions_release(plait_regions *set) {
  if (!set) return;
  plait_mutex_lock(&set->lock);
  PLAIT_ASSERT(set->contexts > 0);
  set->contexts--;
  unlock_and_free_if_unused(set);
}

/* How many regions start at or before `address`. */
static size_t count_up_to(const plait_regions *set, const void *address) {
  PLAIT_ASSERT(plait_mutex_is_held(&set->lock));
  size_t low = 0, high = set->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if ((uintptr_t)set->regions[middle]->memory <= (uintptr_t)address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

plait_region *plait_regions_find(plait_regions *set, const void *address) {
  plait_mutex_lock(&set->lock);
  size_t before = count_up_to(set, address);
  plait_region *region = before > 0 ? set->regions[before - 1] : NULL;
  if (region && !plait_region_holds(region, address, 1)) region = NULL;
  plait_mutex_unlock(&set->lock);
  return region;
}

bool plait_regions_has(plait_regions *set, const void *address, uint64_t id) {
  plait_mutex_lock(&set->lock);
  size_t before = count_up_to(set, address);
  bool has = before > 0 && set->regions[before - 1]->id == id;
  plait_mutex_unlock(&set->lock);
  return has;
}

static bool add(plait_regions *set, plait_region *region) {
  plait_mutex_lock(&set->lock);
  if (set->count == set->capacity) {
    plait_region **larger = realloc(set->regions, (2 * set->capacity + 8) * sizeof *larger);
    if (larger) set->regions = larger;
    if (larger) set->capacity = 2 * set->capacity + 8;
  }
  bool fits = set->count < set->capacity;
  if (fits) {
    size_t at = count_up_to(set, region->memory);
    memmove(&set->regions[at + 1], &set->regions[at], (set->count++ - at) * sizeof region);
    set->regions[at] = region;
    region->id = ++set->last_id;
  }
  plait_mutex_unlock(&set->lock);
  return fits;
}

plait_status plait_region_allocate(plait_regions *set, size_t bytes, void **memory) {
  /* Shared pages are allocated only when they are touched, so the kernel would refuse no size. */
  if (bytes >= plait_os_total_memory())
    return plait_fail(PLAIT_ERR_NO_MEMORY, "%zu bytes are more than this machine has", bytes);
  size_t page = page_bytes(), length = plait_divide_up(PLAIT_MAX(bytes, 1), page) * page;
  int descriptor = -1;
  plait_status status = plait_segment_create(length, &descriptor);
  if (status != PLAIT_OK) return status;
  const int access = PROT_READ | PROT_WRITE;
  char *start = mmap(NULL, page + length, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start != MAP_FAILED &&
      mmap(start + page, length, access, MAP_SHARED | MAP_FIXED, descriptor, 0) != MAP_FAILED) {
    plait_region *region = (plait_region *)start;
    *region = (plait_region){.memory = start + page,
                             .bytes = length,
                             .descriptor = descriptor,
                             .generation = plait_fork_generation(),
                             .set = set};
    *memory = region->memory;
    if (add(set, region)) return PLAIT_OK;
  }
  *memory = NULL;
  if (start != MAP_FAILED) munmap(start, page + length);
  close(descriptor);
  return plait_fail(PLAIT_ERR_NO_MEMORY, "out of memory for %zu shared bytes", bytes);
}

void plait_region_free(void *memory) {
  plait_region *region = (plait_region *)((char *)memory - page_bytes());
  if (region->generation == plait_fork_generation()) {
    plait_regions *set = region->set;
    plait_mutex_lock(&set->lock);
    size_t at = count_up_to(set, memory) - 1;
    memmove(&set->regions[at], &set->regions[at + 1], (--set->count - at) * sizeof region);
    set->freed++;
    unlock_and_free_if_unused(set);
    /* The peers' mappings would keep the pages allocated, so they are discarded. That is not safe
     * for a revoked region, which a peer may still be reading. */
    if (!region->revoked_end)
      (void)plait_os_shared_memory_discard(region->descriptor, region->bytes);
    close(region->descriptor);
  }
  munmap(region, page_bytes() + region->bytes);
}

bool plait_region_claim(plait_region *region) { return !atomic_exchange(&region->claimed, true); }

void plait_region_unclaim(plait_region *region) {
  PLAIT_ASSERT(region->claimed);
  if (!region->revoked_end) region->claimed = false;
}

/* The same pages are mapped copy-on-write, and an atomic write that changes nothing then makes the
 * kernel copy each. Unlike copying the bytes by hand, this loses nothing that another thread writes
 * meanwhile. No page is mapped twice, which would lose such writes too. */
void plait_region_revoke(plait_region *region, const char *span, size_t bytes) {
  PLAIT_ASSERT(region->claimed && bytes > 0 && plait_region_holds(region, span, bytes));
  size_t page = page_bytes(), offset = (size_t)(span - region->memory);
  size_t from = PLAIT_MAX(offset / page * page, region->revoked_end);
  size_t to = plait_divide_up(offset + bytes, page) * page;
  if (from >= to) return;
  region->revoked_end = to;
  (void)plait_os_remap_copy_on_write(region->memory + from, to - from, region->descriptor, from);
  for (size_t at = from; at < to; at += page)
    atomic_fetch_or((volatile _Atomic char *)(region->memory + at), 0);
}

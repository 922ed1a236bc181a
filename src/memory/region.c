/* A region is a segment of its own, behind a private page that describes it. */
#include "memory/region.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "memory/segment.h"

static size_t page_bytes(void) { return (size_t)getpagesize(); }

plait_regions *plait_regions_create(void) {
  plait_regions *set = malloc(sizeof *set);
  if (set) *set = (plait_regions){.lock = PTHREAD_MUTEX_INITIALIZER};
  return set;
}

static void unlock_or_free(plait_regions *set) {
  bool unused = set->orphaned && set->count == 0;
  pthread_mutex_unlock(&set->lock);
  if (!unused) return;
  free(set->regions);
  free(set);
}

void plait_regions_release(plait_regions *set) {
  if (!set) return;
  pthread_mutex_lock(&set->lock);
  set->orphaned = true;
  unlock_or_free(set);
}

/* How many regions start at or before `address`. */
static size_t count_up_to(const plait_regions *set, const void *address) {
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
  pthread_mutex_lock(&set->lock);
  size_t before = count_up_to(set, address);
  plait_region *region = before > 0 ? set->regions[before - 1] : NULL;
  if (region && !plait_region_holds(region, address, 1)) region = NULL;
  pthread_mutex_unlock(&set->lock);
  return region;
}

static bool add(plait_regions *set, plait_region *region) {
  pthread_mutex_lock(&set->lock);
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
    region->id = ++set->made;
  }
  pthread_mutex_unlock(&set->lock);
  return fits;
}

/* Shared pages are taken only when they are touched, so the kernel would refuse no size. */
static bool could_fit(size_t bytes) {
  struct sysinfo machine;
  return sysinfo(&machine) == 0 && bytes / machine.mem_unit < machine.totalram + machine.totalswap;
}

plait_status plait_region_allocate(plait_regions *set, size_t bytes, void **memory) {
  if (!could_fit(bytes))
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
    pthread_mutex_lock(&set->lock);
    size_t at = count_up_to(set, memory) - 1;
    memmove(&set->regions[at], &set->regions[at + 1], (--set->count - at) * sizeof region);
    unlock_or_free(set);
    /* Peers' mappings would keep the pages. But after a failed call a peer may still be reading. */
    if (!region->revoked)
      (void)fallocate(region->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                      (off_t)region->bytes);
    close(region->descriptor);
  }
  munmap(region, page_bytes() + region->bytes);
}

bool plait_region_claim(plait_region *region) { return !atomic_exchange(&region->claimed, true); }

void plait_region_unclaim(plait_region *region) {
  if (!region->revoked) region->claimed = false;
}

/* Mapping the same pages copy-on-write and then writing each loses nothing that another thread
 * writes to them meanwhile. */
void plait_region_revoke(plait_region *region, const char *first, const char *end) {
  size_t page = page_bytes(), from = (size_t)(first - region->memory) / page * page;
  size_t to = plait_divide_up((size_t)(end - region->memory), page) * page;
  region->revoked = true;
  (void)mmap(region->memory + from, to - from, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, region->descriptor, (off_t)from);
  for (size_t at = from; at < to; at += page)
    atomic_fetch_or((volatile _Atomic char *)(region->memory + at), 0);
}

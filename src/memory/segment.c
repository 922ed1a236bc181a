/* Makes and maps shared segments. */
#include "memory/segment.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"
#include "os/memory.h"

plait_status plait_segment_create(size_t bytes, int *descriptor) {
  *descriptor = plait_os_shared_memory_create(bytes);
  if (*descriptor >= 0) return PLAIT_OK;
  return plait_fail_system(errno, "cannot make %zu bytes of shared memory", bytes);
}

plait_status plait_segment_map(int descriptor, size_t bytes, void **memory) {
  /* Touching a page past the end of a segment would raise SIGBUS. */
  struct stat attributes;
  int can_shrink = plait_os_shared_memory_can_shrink(descriptor);
  if (can_shrink < 0 || fstat(descriptor, &attributes) != 0)
    return plait_fail_system(errno, "cannot examine shared memory");
  if (can_shrink || (size_t)attributes.st_size < bytes)
    return plait_fail(PLAIT_ERR_SYSTEM, "a peer's shared memory is too short, or is not sealed");
  *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (*memory == MAP_FAILED)
    return plait_fail_system(errno, "cannot map %zu bytes of shared memory", bytes);
  /* A forked child has no use for it, and would keep it from being freed. */
  (void)plait_os_exclude_from_fork(*memory, bytes);
  return PLAIT_OK;
}

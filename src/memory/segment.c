/* Makes and maps shared segments. */
#include "memory/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

plait_status plait_segment_create(size_t bytes, int *descriptor) {
  *descriptor = memfd_create("plait", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (*descriptor >= 0 && ftruncate(*descriptor, (off_t)bytes) == 0 &&
      fcntl(*descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
    return PLAIT_OK;
  plait_status status = plait_fail_system(errno, "cannot make %zu bytes of shared memory", bytes);
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
  return status;
}

plait_status plait_segment_map(int descriptor, size_t bytes, void **memory) {
  /* Touching a page past the end of a segment would raise SIGBUS. */
  struct stat facts;
  int seals = fcntl(descriptor, F_GET_SEALS);
  if (seals < 0 || fstat(descriptor, &facts) != 0)
    return plait_fail_system(errno, "cannot examine shared memory");
  if (!(seals & F_SEAL_SHRINK) || (size_t)facts.st_size < bytes)
    return plait_fail(PLAIT_ERR_SYSTEM, "a peer's shared memory is too short, or is not sealed");
  *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (*memory == MAP_FAILED)
    return plait_fail_system(errno, "cannot map %zu bytes of shared memory", bytes);
  /* A forked child has no use for it, and would keep it from being freed. */
  (void)madvise(*memory, bytes, MADV_DONTFORK);
  return PLAIT_OK;
}

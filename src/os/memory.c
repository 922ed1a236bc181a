/* Sealed memfds, and Linux's own ways to map and measure memory. */
#include "os/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

int plait_os_shared_memory_create(size_t bytes) {
  int descriptor = memfd_create("plait", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) return -1;
  if (ftruncate(descriptor, (off_t)bytes) == 0 &&
      fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
    return descriptor;
  int cause = errno;
  close(descriptor);
  errno = cause;
  return -1;
}

int plait_os_shared_memory_can_shrink(int descriptor) {
  int seals = fcntl(descriptor, F_GET_SEALS);
  return seals < 0 ? -1 : !(seals & F_SEAL_SHRINK);
}

int plait_os_shared_memory_discard(int descriptor, size_t bytes) {
  return fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes);
}

int plait_os_remap_copy_on_write(void *memory, size_t bytes, int descriptor, size_t offset) {
  void *mapped = mmap(memory, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, descriptor, (off_t)offset);
  return mapped == MAP_FAILED ? -1 : 0;
}

int plait_os_exclude_from_fork(void *memory, size_t bytes) {
  return madvise(memory, bytes, MADV_DONTFORK);
}

uint64_t plait_os_total_memory(void) {
  struct sysinfo machine;
  if (sysinfo(&machine) != 0) return 0;
  return ((uint64_t)machine.totalram + machine.totalswap) * machine.mem_unit;
}

/* Reads what this process holds from /proc and from the allocator. */
#include "support/resources.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <uv.h>

#include "support/ranks.h"

static int count_entries(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

static int count_segments(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  CHECK(maps);
  int count = 0;
  for (char line[512]; fgets(line, sizeof line, maps);) count += strstr(line, "/memfd:") != NULL;
  fclose(maps);
  return count;
}

static test_resources count_resources(void) {
  return (test_resources){.descriptors = count_entries("/proc/self/fd"),
                          .threads = count_entries("/proc/self/task"),
                          .segments = count_segments()};
}

test_resources held_resources(void) {
  static bool has_pipe;
  uv_loop_t loop;
  CHECK(has_pipe || (uv_loop_init(&loop) == 0 && uv_loop_close(&loop) == 0));
  has_pipe = true;
  return count_resources();
}

void check_resources(test_resources before) {
  /* A thread that has been joined stays in /proc for a moment, and links close in the background.
   */
  double end = test_seconds() + 5;
  test_resources after = count_resources();
  while ((after.threads > before.threads || after.descriptors > before.descriptors ||
          after.segments > before.segments) &&
         test_seconds() < end) {
    test_sleep(0.001);
    after = count_resources();
  }
  CHECK_EQUAL(after.descriptors, before.descriptors);
  CHECK_EQUAL(after.segments, before.segments);
  CHECK_THAT(after.threads <= before.threads, "%d threads became %d", before.threads,
             after.threads);
}

size_t resident_bytes(void) {
  size_t bytes;
  CHECK(uv_resident_set_memory(&bytes) == 0);
  return bytes;
}

#if SANITIZED
// NOLINTNEXTLINE(bugprone-reserved-identifier)
size_t __sanitizer_get_current_allocated_bytes(void);
size_t allocated_bytes(void) { return __sanitizer_get_current_allocated_bytes(); }
#else
size_t allocated_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}
#endif

double processor_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

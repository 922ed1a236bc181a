/* A store in a directory that all ranks see: a file for each key. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/store/store.h"

/* It is opened for every request, which makes NFS look at it afresh. */
static int open_directory(const char *path) {
  return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool write_file(int directory, const char *name, const char *bytes, size_t size) {
  int file = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  for (ssize_t moved; size && (moved = write(file, bytes, size)) > 0; size -= (size_t)moved)
    bytes += moved;
  return close(file) == 0 && !size;
}

/* A reader sees the whole value or none of it. */
static plait_status set(void *path, const char *key, const void *value, size_t size) {
  uint64_t unique = 0;
  int directory = getentropy(&unique, sizeof unique) == 0 ? open_directory(path) : -1;
  char temporary[32];
  (void)snprintf(temporary, sizeof temporary, "plait.%016" PRIx64, unique);
  plait_status status = PLAIT_OK;
  if (directory < 0 || !write_file(directory, temporary, value, size) ||
      renameat(directory, temporary, directory, key) != 0) {
    status = plait_fail_system(errno, "cannot write in %s (PLAIT_STORE)", (const char *)path);
    if (directory >= 0) unlinkat(directory, temporary, 0);
  }
  if (directory >= 0) close(directory);
  return status;
}

static bool read_file(int file, char *bytes, size_t capacity, size_t *size) {
  struct stat facts;
  if (fstat(file, &facts) != 0) return false;
  *size = (size_t)facts.st_size;
  size_t left = PLAIT_MIN(*size, capacity);
  errno = EIO;
  for (ssize_t moved; left && (moved = read(file, bytes, left)) > 0; left -= (size_t)moved)
    bytes += moved;
  return !left;
}

static plait_status get(void *path, const char *key, double seconds, void *value, size_t capacity,
                        size_t *size) {
  (void)seconds;
  int directory = open_directory(path);
  int file =
      directory < 0 ? -1 : openat(directory, key, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  plait_status status = PLAIT_OK;
  if (file < 0 || !read_file(file, value, capacity, size))
    status = directory >= 0 && (errno == ENOENT || errno == ESTALE)
                 ? PLAIT_ERR_TIMEOUT
                 : plait_fail_system(errno, "cannot read %s in %s (PLAIT_STORE)", key,
                                     (const char *)path);
  if (file >= 0) close(file);
  if (directory >= 0) close(directory);
  return status;
}

static void remove_key(void *path, const char *key) {
  int directory = open_directory(path);
  if (directory < 0) return;
  unlinkat(directory, key, 0);
  close(directory);
}

plait_status plait_directory_store_open(const char *path, plait_store_client *store) {
  int directory = open_directory(path);
  if (directory < 0) {
    plait_error_set_system(errno, "PLAIT_STORE must name a directory that exists, but %s", path);
    return PLAIT_ERR_ARGUMENT;
  }
  close(directory);
  *store = (plait_store_client){.calls = {.user = (void *)path, .set = set, .get = get},
                                .remove = remove_key};
  return PLAIT_OK;
}

/* Reads the "name: value" lines of files in /proc. */
#include "os/tools/machine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* Copies the value of the first line that starts with `field`. */
static int read_field(const char *path, const char *field, char *value, size_t capacity) {
  FILE *file = fopen(path, "re");
  if (!file) return -1;
  char line[256];
  const char *text = NULL;
  while (!text && fgets(line, sizeof line, file))
    if (strncmp(line, field, strlen(field)) == 0) text = line + strlen(field);
  fclose(file);
  if (!text) {
    errno = ENODATA;
    return -1;
  }
  text += strspn(text, " \t:");
  snprintf(value, capacity, "%.*s", (int)strcspn(text, "\n"), text);
  return 0;
}

static int read_kibibytes(const char *path, const char *field, size_t *bytes) {
  char value[32];
  if (read_field(path, field, value, sizeof value)) return -1;
  *bytes = strtoull(value, NULL, 10) * 1024;
  return 0;
}

int plait_os_processor_name(char *name, size_t capacity) {
  if (read_field("/proc/cpuinfo", "model name", name, capacity) == 0) return 0;
  struct utsname system;
  if (uname(&system)) return -1;
  snprintf(name, capacity, "%s", system.machine);
  return 0;
}

int plait_os_peak_resident_bytes(size_t *bytes) {
  return read_kibibytes("/proc/self/status", "VmHWM:", bytes);
}

int plait_os_proportional_resident_bytes(size_t *bytes) {
  return read_kibibytes("/proc/self/smaps_rollup", "Pss:", bytes);
}

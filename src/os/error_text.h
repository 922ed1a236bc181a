/* The system's text for an errno value. */
#ifndef PLAIT_OS_ERROR_TEXT_H
#define PLAIT_OS_ERROR_TEXT_H

#include <stddef.h>
#include <string.h>

/* Safe in any thread. The result is `buffer` or a constant string. This is GNU's strerror_r, whose
 * result differs from that of POSIX's. */
static inline const char *plait_os_error_text(int code, char *buffer, size_t size) {
  return strerror_r(code, buffer, size);
}

#endif

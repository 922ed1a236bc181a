/* libplait.so hides the function behind plait_fail, so libplait_mpi.so has a hidden one of its own.
 * The static library uses the core's. */
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "comm/plugin.h"

void plait_error_set(const char *format, ...) {
  char message[PLAIT_ERROR_CAPACITY];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  plait_private_error_set(message);
}

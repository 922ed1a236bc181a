/* plait_fail calls plait_error_set, which libplait.so does not export. So libplait_mpi.so has its
 * own, which passes the message on to the core. The static library uses the core's directly. */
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

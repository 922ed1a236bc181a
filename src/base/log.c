/* Lines on standard error, when PLAIT_LOG asks for them. */
#include "base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void plait_log(plait_log_level wanted, plait_log_level level, const char *format, ...) {
  if (level > wanted) return;
  char line[PLAIT_ERROR_CAPACITY];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  for (char *at = line; *at; at++)
    if (iscntrl((unsigned char)*at)) *at = '?';
  (void)fprintf(stderr, "plait[%d]: %s\n", (int)getpid(), line);
}

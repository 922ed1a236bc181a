/* The calling thread's last error, and the names of the statuses. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "os/error_text.h"

static _Thread_local plait_error_text last_error;

static void set_error(const char *suffix, const char *format, va_list arguments) {
  char text[PLAIT_ERROR_CAPACITY];
  (void)vsnprintf(text, sizeof text, format, arguments);
  size_t length = strlen(text);
  if (suffix) (void)snprintf(text + length, sizeof text - length, ": %s", suffix);
  memcpy(last_error.text, text, strlen(text) + 1);
}

void plait_error_set(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  set_error(NULL, format, arguments);
  va_end(arguments);
}

void plait_error_set_system(int code, const char *format, ...) {
  char buffer[128];
  va_list arguments;
  va_start(arguments, format);
  set_error(plait_os_error_text(code, buffer, sizeof buffer), format, arguments);
  va_end(arguments);
  if (code == EMFILE && !strstr(last_error.text, "ulimit -n"))
    plait_error_set("%s in this process: raise ulimit -n", last_error.text);
}

const char *plait_last_error(void) { return last_error.text; }

plait_error_text plait_error_keep(void) { return last_error; }

const char *plait_status_name(plait_status status) {
#define NAMED(constant) [constant] = #constant
  static const char *const names[] = {
      NAMED(PLAIT_OK),           NAMED(PLAIT_ERR_ARGUMENT), NAMED(PLAIT_ERR_UNSUPPORTED),
      NAMED(PLAIT_ERR_MISMATCH), NAMED(PLAIT_ERR_TIMEOUT),  NAMED(PLAIT_ERR_PEER_LOST),
      NAMED(PLAIT_ERR_ABORTED),  NAMED(PLAIT_ERR_AUTH),     NAMED(PLAIT_ERR_SYSTEM),
      NAMED(PLAIT_ERR_NO_MEMORY)};
#undef NAMED
  return status >= 0 && (size_t)status < sizeof names / sizeof *names ? names[status]
                                                                      : "an unknown status";
}

/* The calling thread's last error. A function that fails sets it and returns the status. */
#ifndef PLAIT_BASE_ERROR_H
#define PLAIT_BASE_ERROR_H

#include <plait/plait.h>
#include <stdbool.h>

#define PLAIT_PRINTF(text, first) __attribute__((format(printf, text, first)))

enum { PLAIT_ERROR_CAPACITY = 1024 };

/* Sets the last error. An argument may be plait_last_error() itself, to add context to it. */
__attribute__((cold)) void plait_error_set(const char *format, ...) PLAIT_PRINTF(1, 2);
/* The same, followed by the system's text for the errno value `code`. */
__attribute__((cold)) void plait_error_set_system(int code, const char *format, ...)
    PLAIT_PRINTF(2, 3);

/* A copy of the last error, which later failures do not overwrite. */
typedef struct {
  char text[PLAIT_ERROR_CAPACITY];
} plait_error_text;
plait_error_text plait_error_keep(void);

/* Validates a status that came from a peer or a callback. */
static inline bool plait_is_status(plait_status status) {
  return status >= PLAIT_OK && status <= PLAIT_ERR_NO_MEMORY;
}

/* These set the last error and yield the status: `return plait_fail(PLAIT_ERR_ARGUMENT, "...")`.
 * They are macros so that the compiler and the analyser see which status comes back. */
#define plait_fail(status, ...) (plait_error_set(__VA_ARGS__), (plait_status)(status))
#define plait_fail_system(code, ...) \
  (plait_error_set_system(code, __VA_ARGS__), (plait_status)PLAIT_ERR_SYSTEM)
#define plait_fail_memory(what) plait_fail(PLAIT_ERR_NO_MEMORY, "out of memory for %s", what)

#endif

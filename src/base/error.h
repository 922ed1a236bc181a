/* The calling thread's last error. A function that fails sets it and returns the status. */
#ifndef PLAIT_BASE_ERROR_H
#define PLAIT_BASE_ERROR_H

#include <plait/plait.h>
#include <stdbool.h>

#define PLAIT_PRINTF(text, first) __attribute__((format(printf, text, first)))

enum { PLAIT_ERROR_CAPACITY = 1024 };

/* Sets the last error. An argument may be plait_last_error() itself, to put words around it. */
__attribute__((cold)) void plait_error_set(const char *format, ...) PLAIT_PRINTF(1, 2);
/* The same, followed by the system's words for the errno value `code`. */
__attribute__((cold)) void plait_error_set_system(int code, const char *format, ...)
    PLAIT_PRINTF(2, 3);

/* A copy of the last error, to outlast calls that may change it. */
typedef struct {
  char text[PLAIT_ERROR_CAPACITY];
} plait_error_text;
plait_error_text plait_error_keep(void);

/* For a number from a peer or a callback. */
static inline bool plait_is_status(plait_status status) {
  return status >= PLAIT_OK && status <= PLAIT_ERR_NO_MEMORY;
}

/* `return plait_fail(PLAIT_ERR_ARGUMENT, "...")`. These are macros so that the compiler and the
 * analyser see which status comes back. */
#define plait_fail(status, ...) (plait_error_set(__VA_ARGS__), (plait_status)(status))
#define plait_fail_system(code, ...) \
  (plait_error_set_system(code, __VA_ARGS__), (plait_status)PLAIT_ERR_SYSTEM)
#define plait_fail_memory(what) plait_fail(PLAIT_ERR_NO_MEMORY, "out of memory for %s", what)

#endif

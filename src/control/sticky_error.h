/* A communicator's first failure, which every later call returns.
 *
 * It is set in two steps, both under the control plane's lock. First it is recorded, and sent to
 * the other ranks. Only then is it published to this process's calls, since the program may exit as
 * soon as it sees the error. Reading a published error takes no lock. */
#ifndef PLAIT_CONTROL_STICKY_ERROR_H
#define PLAIT_CONTROL_STICKY_ERROR_H

#include <stdatomic.h>

#include "base/common.h"
#include "base/error.h"

/* It starts zeroed. */
typedef struct {
  plait_status recorded;
  _Atomic plait_status published;
  _Atomic uint64_t last_valid_call;
  _Atomic bool reported;
  char message[PLAIT_ERROR_CAPACITY]; /* written once, when the error is recorded */
} plait_sticky_error;

/* ---- Under the control plane's lock ---- */

/* Keeps the first status and message, and the lowest last valid call. False if nothing changed. */
bool plait_sticky_error_record(plait_sticky_error *error, plait_status status,
                               uint64_t last_valid_call, const char *message);

static inline plait_status plait_sticky_error_recorded(const plait_sticky_error *error) {
  return error->recorded;
}

static inline void plait_sticky_error_publish(plait_sticky_error *error) {
  error->published = error->recorded;
}

/* ---- From any thread ---- */

static inline plait_status plait_sticky_error_status(const plait_sticky_error *error) {
  return atomic_load(&error->published);
}

/* Only once there is an error. */
static inline const char *plait_sticky_error_message(const plait_sticky_error *error) {
  return error->message;
}

/* The collectives up to this number came before the error's cause, and may still complete. */
static inline uint64_t plait_sticky_error_last_valid_call(const plait_sticky_error *error) {
  return atomic_load(&error->last_valid_call);
}

/* Whether the call `number` must fail at once. */
static inline bool plait_sticky_error_fails(const plait_sticky_error *error, uint64_t number) {
  return plait_sticky_error_status(error) != PLAIT_OK &&
         number > plait_sticky_error_last_valid_call(error);
}

/* plait_comm_destroy returns the error only if no other call has reported it to the program. */
static inline bool plait_sticky_error_is_reported(const plait_sticky_error *error) {
  return error->reported;
}

static inline void plait_sticky_error_mark_reported(plait_sticky_error *error) {
  error->reported = true;
}

/* Makes a published error the thread's last error, marks it reported, and returns its status. */
plait_status plait_sticky_error_report(plait_sticky_error *error);

#endif

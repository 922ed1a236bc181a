/* The sleeps of start-up. */
#include "net/deadline.h"

#include <errno.h>

#include "base/running_time.h"
#include "os/poll.h"
#include "socket/stream.h"

#define SHORTEST_PAUSE (250 * PLAIT_MICROSECOND)
#define LONGEST_PAUSE (200 * PLAIT_MILLISECOND)

plait_deadline plait_deadline_start(const plait_settings *settings, plait_time span) {
  return (plait_deadline){
      .settings = settings, .start = plait_now(), .deadline = plait_running_time() + span};
}

plait_time plait_deadline_remaining(const plait_deadline *deadline) {
  return deadline->deadline - plait_running_time();
}

plait_status plait_deadline_poll(const plait_deadline *deadline, struct pollfd *descriptors,
                                 size_t count, plait_time until) {
  const plait_settings *settings = deadline->settings;
  plait_time remaining = plait_deadline_remaining(deadline);
  if (remaining <= 0) return plait_fail(PLAIT_ERR_TIMEOUT, "no answer in time");
  plait_time longest = settings->interrupted ? PLAIT_INTERRUPT_INTERVAL : PLAIT_LONGEST_SLEEP;
  do {
    if (settings->interrupted && settings->interrupted(settings->interrupted_user))
      return plait_fail(PLAIT_ERR_ABORTED, "start-up was interrupted");
    plait_time span = PLAIT_MAX(until - plait_now(), 0);
    span = PLAIT_MIN(span, PLAIT_MIN(remaining, longest));
    int ready = plait_os_poll(descriptors, count, plait_time_to_timespec(span));
    if (ready > 0) break;
    if (ready < 0 && errno != EINTR) return plait_fail_system(errno, "cannot wait for the ranks");
    remaining = plait_deadline_remaining(deadline);
  } while (remaining > 0 && plait_now() < until);
  return PLAIT_OK;
}

plait_status plait_deadline_wait_for(const plait_deadline *deadline, int descriptor, short events) {
  struct pollfd watched = {.fd = descriptor, .events = events};
  (void)poll(&watched, 1, PLAIT_INTERRUPT_INTERVAL / PLAIT_MILLISECOND);
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && !watched.revents)
    status = plait_deadline_poll(deadline, &watched, 1, PLAIT_NEVER);
  return status;
}

plait_time plait_next_try(plait_time start, plait_time tried) {
  /* A pause in proportion adds at most an eighth to the wait. */
  return tried + PLAIT_MIN(SHORTEST_PAUSE + (tried - start) / 8, LONGEST_PAUSE);
}

plait_status plait_deadline_back_off(const plait_deadline *deadline, plait_time tried) {
  return plait_deadline_poll(deadline, NULL, 0, plait_next_try(deadline->start, tried));
}

static plait_status move_some(const plait_deadline *deadline, int socket, short direction,
                              void *bytes, size_t *size) {
  plait_stream stream = {.descriptor = socket};
  struct iovec part = {bytes, *size};
  for (;;) {
    ssize_t moved = direction == POLLIN ? plait_stream_receive(&stream, &part, 1)
                                        : plait_stream_send(&stream, &part, 1);
    *size = (size_t)PLAIT_MAX(moved, 0);
    if (moved > 0) return PLAIT_OK;
    if (moved < 0 && errno == 0) return plait_fail(PLAIT_ERR_PEER_LOST, "it closed the connection");
    if (moved < 0) {
      plait_error_set_system(errno, "the connection broke");
      return PLAIT_ERR_PEER_LOST;
    }
    plait_status status = plait_deadline_wait_for(deadline, socket, direction);
    if (status != PLAIT_OK) return status;
  }
}

static plait_status move_all(const plait_deadline *deadline, int socket, short direction,
                             char *bytes, size_t size) {
  plait_status status = PLAIT_OK;
  for (size_t moved; size && status == PLAIT_OK; bytes += moved, size -= moved) {
    moved = size;
    status = move_some(deadline, socket, direction, bytes, &moved);
  }
  return status;
}

plait_status plait_deadline_send(const plait_deadline *deadline, int socket, const void *bytes,
                                 size_t size) {
  return move_all(deadline, socket, POLLOUT, (void *)bytes, size);
}

plait_status plait_deadline_receive(const plait_deadline *deadline, int socket, void *bytes,
                                    size_t size) {
  return move_all(deadline, socket, POLLIN, bytes, size);
}

plait_status plait_deadline_receive_some(const plait_deadline *deadline, int socket, void *bytes,
                                         size_t *size) {
  return move_some(deadline, socket, POLLIN, bytes, size);
}

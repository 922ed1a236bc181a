/* The sleeps of start-up. */
#include "bootstrap/patience.h"

#include <errno.h>

#include "socket/stream.h"

#define SHORTEST_PAUSE (250 * PLAIT_MICROSECOND)
#define LONGEST_PAUSE (200 * PLAIT_MILLISECOND)

plait_patience plait_patience_start(const plait_settings *settings, plait_time span) {
  plait_time now = plait_now();
  return (plait_patience){.settings = settings, .start = now, .deadline = now + span};
}

plait_status plait_patience_poll(const plait_patience *patience, struct pollfd *descriptors,
                                 size_t count, plait_time until) {
  const plait_settings *settings = patience->settings;
  plait_time now = plait_now();
  if (now >= patience->deadline) return plait_fail(PLAIT_ERR_TIMEOUT, "no answer in time");
  until = PLAIT_MIN(until, patience->deadline);
  do {
    if (settings->interrupted && settings->interrupted(settings->interrupted_user))
      return plait_fail(PLAIT_ERR_ABORTED, "start-up was interrupted");
    plait_time span = PLAIT_MAX(until - now, 0);
    if (settings->interrupted) span = PLAIT_MIN(span, PLAIT_PATIENCE_SLICE);
    struct timespec limit = plait_time_to_timespec(span);
    int ready = ppoll(descriptors, count, &limit, NULL);
    if (ready > 0) break;
    if (ready < 0 && errno != EINTR) return plait_fail_system(errno, "cannot wait for the ranks");
    now = plait_now();
  } while (now < until);
  return PLAIT_OK;
}

plait_status plait_patience_await(const plait_patience *patience, int descriptor, short events) {
  struct pollfd watched = {.fd = descriptor, .events = events};
  (void)poll(&watched, 1, PLAIT_PATIENCE_SLICE / PLAIT_MILLISECOND);
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && !watched.revents)
    status = plait_patience_poll(patience, &watched, 1, PLAIT_NEVER);
  return status;
}

plait_time plait_patience_next_try(const plait_patience *patience, plait_time tried) {
  /* A pause in proportion adds at most an eighth to the wait. */
  return tried + PLAIT_MIN(SHORTEST_PAUSE + (tried - patience->start) / 8, LONGEST_PAUSE);
}

plait_status plait_patience_pause(const plait_patience *patience, plait_time tried) {
  return plait_patience_poll(patience, NULL, 0, plait_patience_next_try(patience, tried));
}

static plait_status move_some(const plait_patience *patience, int socket, short direction,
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
    plait_status status = plait_patience_await(patience, socket, direction);
    if (status != PLAIT_OK) return status;
  }
}

static plait_status move_all(const plait_patience *patience, int socket, short direction,
                             char *bytes, size_t size) {
  plait_status status = PLAIT_OK;
  for (size_t moved; size && status == PLAIT_OK; bytes += moved, size -= moved) {
    moved = size;
    status = move_some(patience, socket, direction, bytes, &moved);
  }
  return status;
}

plait_status plait_patience_send(const plait_patience *patience, int socket, const void *bytes,
                                 size_t size) {
  return move_all(patience, socket, POLLOUT, (void *)bytes, size);
}

plait_status plait_patience_receive(const plait_patience *patience, int socket, void *bytes,
                                    size_t size) {
  return move_all(patience, socket, POLLIN, bytes, size);
}

plait_status plait_patience_receive_some(const plait_patience *patience, int socket, void *bytes,
                                         size_t *size) {
  return move_some(patience, socket, POLLIN, bytes, size);
}

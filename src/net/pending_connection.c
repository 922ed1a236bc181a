/* Ties a handshake to a poller. */
#include "net/pending_connection.h"

#include "base/assert.h"
#include "base/descriptor.h"
#include "socket/options.h"

plait_status plait_pending_connection_open(plait_pending_connection *pending, plait_poller *poller,
                                           const plait_handshake *handshake, plait_time keepalive,
                                           void (*ready)(void *user), void *user) {
  PLAIT_ASSERT(!pending->watch);
  int descriptor = handshake->stream.descriptor;
  if (handshake->local || plait_socket_tune(descriptor, keepalive))
    pending->watch = plait_watch_socket(poller, descriptor, ready, user);
  if (!pending->watch) {
    plait_close(descriptor);
    return plait_fail_system(errno, "cannot set up a socket");
  }
  pending->handshake = *handshake;
  return PLAIT_OK;
}

plait_handshake_result plait_pending_connection_step(plait_pending_connection *pending) {
  PLAIT_ASSERT(pending->watch);
  plait_handshake_result result = plait_handshake_step(&pending->handshake);
  if (result == PLAIT_HANDSHAKE_READ) plait_watch_set_events(pending->watch, POLLIN);
  if (result == PLAIT_HANDSHAKE_WRITE) plait_watch_set_events(pending->watch, POLLOUT);
  return result;
}

plait_handshake plait_pending_connection_release(plait_pending_connection *pending) {
  PLAIT_ASSERT(pending->watch);
  plait_watch_close(pending->watch);
  pending->watch = NULL;
  return pending->handshake;
}

void plait_pending_connection_close(plait_pending_connection *pending) {
  if (!pending->watch) return;
  plait_handshake handshake = plait_pending_connection_release(pending);
  plait_handshake_close(&handshake);
}

/* Bytes to and from a socket, directly or through TLS. */
#include "socket/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "os/socket.h"
#include "socket/tls.h"

ssize_t plait_stream_send(plait_stream *stream, const struct iovec *parts, int part_count) {
#ifdef PLAIT_HAVE_OPENSSL
  if (stream->tls) return plait_tls_send(stream->tls, parts, part_count);
#endif
  return plait_plain_send(stream->descriptor, parts, part_count);
}

ssize_t plait_stream_receive(plait_stream *stream, const struct iovec *parts, int part_count) {
#ifdef PLAIT_HAVE_OPENSSL
  if (stream->tls) return plait_tls_receive(stream->tls, parts, part_count);
#endif
  return plait_plain_receive(stream->descriptor, parts, part_count);
}

plait_stream_state plait_stream_examine(const plait_stream *stream, plait_time limit) {
  /* A Unix socket has no TCP state, and what it sends is with the peer at once. */
  uint32_t silent_milliseconds;
  if (!plait_os_tcp_awaits_acknowledgement(stream->descriptor, &silent_milliseconds))
    return PLAIT_STREAM_IDLE;
  return silent_milliseconds * PLAIT_MILLISECOND < limit ? PLAIT_STREAM_WAITING
                                                         : PLAIT_STREAM_TIMED_OUT;
}

bool plait_stream_delivered(plait_stream *stream) {
  /* Bounded, since the peer may send as fast as this reads. */
  char unwanted[16 * PLAIT_KIB];
  for (int i = 0; i < 64; i++)
    if (recv(stream->descriptor, unwanted, sizeof unwanted, MSG_DONTWAIT) <= 0) break;
  return plait_stream_examine(stream, PLAIT_NEVER) == PLAIT_STREAM_IDLE;
}

bool plait_stream_is_acknowledged(const plait_stream *stream) {
  /* Even without events, poll reports a connection that has broken. */
  return plait_stream_examine(stream, PLAIT_NEVER) == PLAIT_STREAM_IDLE &&
         poll(&(struct pollfd){.fd = stream->descriptor}, 1, 0) == 0;
}

void plait_stream_close(plait_stream *stream) {
#ifdef PLAIT_HAVE_OPENSSL
  plait_tls_free(stream->tls);
#endif
  plait_close(stream->descriptor);
  *stream = (plait_stream){.descriptor = -1};
}

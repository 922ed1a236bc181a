/* Bytes to and from a socket, directly or through TLS. */
#include "socket/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "socket/tls.h"

ssize_t plait_stream_outcome(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) errno = 0;
  /* A kernel that is short of memory leaves the connection whole, so to call it broken would leave
   * the peer waiting. */
  return errno == EAGAIN || errno == EINTR || errno == ENOMEM || errno == ENOBUFS ? 0 : -1;
}

ssize_t plait_stream_send(plait_stream *stream, const struct iovec *parts, int part_count) {
#ifdef PLAIT_HAVE_OPENSSL
  if (stream->tls) return plait_tls_send(stream->tls, parts, part_count);
#endif
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  if (part_count == 1)
    return plait_stream_outcome(send(stream->descriptor, parts->iov_base, parts->iov_len, flags));
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)part_count};
  return plait_stream_outcome(sendmsg(stream->descriptor, &message, flags));
}

ssize_t plait_stream_receive(plait_stream *stream, const struct iovec *parts, int part_count) {
#ifdef PLAIT_HAVE_OPENSSL
  if (stream->tls) return plait_tls_receive(stream->tls, parts, part_count);
#endif
  const int flags = MSG_DONTWAIT;
  if (part_count == 1)
    return plait_stream_outcome(recv(stream->descriptor, parts->iov_base, parts->iov_len, flags));
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)part_count};
  return plait_stream_outcome(recvmsg(stream->descriptor, &message, flags));
}

plait_stream_state plait_stream_examine(const plait_stream *stream, plait_time limit) {
  /* A Unix socket has no TCP state, and what it sends is with the peer at once. */
  struct tcp_info info;
  socklen_t size = sizeof info;
  int unacknowledged = 0;
  if (getsockopt(stream->descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
      info.tcpi_state == TCP_CLOSE || ioctl(stream->descriptor, SIOCOUTQ, &unacknowledged) != 0 ||
      unacknowledged == 0)
    return PLAIT_STREAM_IDLE;
  plait_time silence = PLAIT_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);
  return silence * PLAIT_MILLISECOND < limit ? PLAIT_STREAM_WAITING : PLAIT_STREAM_FORSAKEN;
}

bool plait_stream_delivered(plait_stream *stream) {
  /* Bounded, since the peer may send as fast as this reads. */
  char unwanted[16 * PLAIT_KIB];
  for (int i = 0; i < 64; i++)
    if (recv(stream->descriptor, unwanted, sizeof unwanted, MSG_DONTWAIT) <= 0) break;
  return plait_stream_examine(stream, PLAIT_NEVER) == PLAIT_STREAM_IDLE;
}

void plait_stream_close(plait_stream *stream) {
#ifdef PLAIT_HAVE_OPENSSL
  plait_tls_free(stream->tls);
#endif
  plait_close(stream->descriptor);
  *stream = (plait_stream){.descriptor = -1};
}

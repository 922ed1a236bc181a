/* Sends and receives on a non-blocking socket, without encryption. A stream uses these directly,
 * and TLS uses them for its records.
 *
 * Each returns the bytes moved, 0 if the call would block, or -1 once the connection has ended or
 * broken. Then errno says why, and is 0 for an orderly end. */
#ifndef PLAIT_SOCKET_PLAIN_IO_H
#define PLAIT_SOCKET_PLAIN_IO_H

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Whether an errno says that a connection was reset: by the peer's kernel, by something on the way,
 * or by an administrator of this host. */
static inline bool plait_is_reset(int code) {
  return code == ECONNRESET || code == EPIPE || code == ECONNABORTED;
}

/* Turns what send or recv has just returned into such a result. */
static inline ssize_t plait_stream_outcome(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) errno = 0;
  /* A kernel that is short of memory leaves the connection whole, so to call it broken would leave
   * the peer waiting. */
  return errno == EAGAIN || errno == EINTR || errno == ENOMEM || errno == ENOBUFS ? 0 : -1;
}

static inline ssize_t plait_plain_send(int descriptor, const struct iovec *parts, int part_count) {
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  if (part_count == 1)
    return plait_stream_outcome(send(descriptor, parts->iov_base, parts->iov_len, flags));
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)part_count};
  return plait_stream_outcome(sendmsg(descriptor, &message, flags));
}

static inline ssize_t plait_plain_receive(int descriptor, const struct iovec *parts,
                                          int part_count) {
  const int flags = MSG_DONTWAIT;
  if (part_count == 1)
    return plait_stream_outcome(recv(descriptor, parts->iov_base, parts->iov_len, flags));
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)part_count};
  return plait_stream_outcome(recvmsg(descriptor, &message, flags));
}

#endif

/* A connected, non-blocking socket, encrypted or not. One thread uses it at a time. */
#ifndef PLAIT_SOCKET_STREAM_H
#define PLAIT_SOCKET_STREAM_H

#include <sys/types.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/common.h"
#include "socket/plain_io.h"

typedef struct {
  int descriptor;
  struct plait_tls *tls; /* NULL for plain text */
} plait_stream;

/* Both return the bytes moved, 0 if the call would block, or -1 once the stream has ended or
 * broken; errno then says why, and is 0 for an orderly end. Neither raises SIGPIPE. After 0 the
 * descriptor can be polled for the same direction, and a send is repeated with the same bytes,
 * which may have moved and may have more behind them. Bytes that a send has counted are with the
 * kernel. At least one byte must be asked for. Only 0 says that polling is right: under TLS a
 * short count may be followed by more at once. */
ssize_t plait_stream_send(plait_stream *stream, const struct iovec *parts, int part_count);
ssize_t plait_stream_receive(plait_stream *stream, const struct iovec *parts, int part_count);

/* Closing a socket with unread bytes resets it, and loses what was still on its way. This discards
 * what arrives, and is true once the peer's kernel has all that was sent, or never will. */
bool plait_stream_delivered(plait_stream *stream);

/* Whether sent bytes wait for the peer's host, and whether that has been silent for `limit`. */
typedef enum { PLAIT_STREAM_IDLE, PLAIT_STREAM_WAITING, PLAIT_STREAM_TIMED_OUT } plait_stream_state;
plait_stream_state plait_stream_examine(const plait_stream *stream, plait_time limit);

/* Whether the peer's kernel has all that was sent, on a connection that is still whole. */
bool plait_stream_is_acknowledged(const plait_stream *stream);

void plait_stream_close(plait_stream *stream);

#endif

/* The frames of a control connection, and the buffers in which they wait. Nothing here does I/O.
 *
 * All the frames from one rank to another form one sequence, which outlives any connection. The
 * sender keeps each frame until it is acknowledged, so that it can send it again after a reset. */
#ifndef PLAIT_NET_CONTROL_FRAME_H
#define PLAIT_NET_CONTROL_FRAME_H

#include "base/common.h"
#include "control/message.h"

enum {
  PLAIT_FRAME_MESSAGE,      /* carries a control message for a communicator */
  PLAIT_FRAME_UNKNOWN_COMM, /* answers a message for a communicator that no longer exists */
  PLAIT_FRAME_CLOSING,      /* the sender is closing in good order, and has not died */
  PLAIT_FRAME_ACKNOWLEDGE,  /* the sender has every frame before the position in `comm` */
  PLAIT_FRAME_RESEND,       /* the sender has lost a connection: send on this one from now on */
};

typedef struct {
  uint32_t size; /* of the payload that follows */
  uint32_t kind;
  uint64_t comm;
  uint64_t position; /* the bytes of all earlier frames; the writer fills it in */
} plait_frame_header;

/* Frames that are yet to be acknowledged. It starts zeroed, and its owner frees `bytes`. */
typedef struct {
  char *bytes;
  size_t length, capacity;
  size_t sent;       /* of those, on the present connection; the owner keeps it up */
  uint64_t position; /* of the first frame */
} plait_frame_writer;

/* False if memory is short. */
bool plait_frame_writer_append(plait_frame_writer *writer, plait_frame_header header,
                               const void *payload);
/* Forgets the frames before `position`, unless the present connection has yet to take some of them.
 */
void plait_frame_writer_acknowledge(plait_frame_writer *writer, uint64_t position);

/* Received bytes. The caller adds to them at `length`. It starts zeroed. */
typedef struct {
  size_t start, length; /* the bytes before `start` have been parsed */
  char bytes[4 * PLAIT_CONTROL_MESSAGE_MAX];
} plait_frame_reader;

typedef enum {
  PLAIT_FRAME_COMPLETE,
  PLAIT_FRAME_INCOMPLETE,
  PLAIT_FRAME_MALFORMED
} plait_frame_result;

/* Parses the next frame, whose payload is valid until the next call. After PLAIT_FRAME_INCOMPLETE
 * the reader has room for more bytes. */
plait_frame_result plait_frame_reader_next(plait_frame_reader *reader, plait_frame_header *header,
                                           const void **payload);

#endif

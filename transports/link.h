/* The interface between plait and a transport. A link is a reliable, ordered, two-way connection
 * between two ranks. It carries whole messages, each a header of PLAIT_HEADER_BYTES and up to
 * PLAIT_MESSAGE_MAX bytes of data, or over TCP up to PLAIT_TCP_MESSAGE_MAX. The transport does not
 * look into the header: tags, matching and chunking all belong to the layers above it.
 *
 * A transport embeds a plait_link in a struct of its own and fills in a plait_transport. How a link
 * is opened is no part of this interface. There are no request objects and no completion queue:
 *
 * - No function blocks. One that cannot finish returns false or NULL, and the caller tries again,
 *   so a transport makes its progress inside these calls.
 * - A link has at most one send in progress, and holds at most one received message. The two
 *   directions are independent.
 * - One thread uses a link at a time, so a transport needs no lock.
 * - No function returns an error. A transport reports a broken link in plait_link.ended.
 *
 * A sender calls `send` until it returns true. If it must first pack the data, it calls `reserve`
 * and packs into the transport's own buffer. A receiver calls `receive` until the data is there,
 * uses the data, and calls `release`. p2p/self_link.c is the shortest example. */
#ifndef PLAIT_TRANSPORTS_LINK_H
#define PLAIT_TRANSPORTS_LINK_H

#include <poll.h>

#include "base/common.h"

enum {
  PLAIT_HEADER_BYTES = 40,
  PLAIT_MESSAGE_MAX = 256 * 1024, /* bytes of data, without the header */
  /* TCP links take longer ones. Every write to a socket ends in a short segment and an
   * acknowledgement, which cost as much as a third of the time of 256 KiB. */
  PLAIT_TCP_MESSAGE_MAX = 1024 * 1024,
  /* The longest point-to-point message that is sent before its receive has been posted. */
  PLAIT_EAGER_LIMIT = 64 * 1024,
  /* A link for send and receive should take this much of such messages, with 128 bytes extra for
   * each, while its peer reads nothing. Otherwise a sender has to wake the peer, which is slow. */
  PLAIT_EAGER_BUFFER = 448 * 1024 + PLAIT_EAGER_LIMIT,
  /* The most chunks by which a stage of a collective runs behind the stage before it. That many
   * replies may wait on a link, unread, while their receiver goes on sending. */
  PLAIT_MAX_PIPELINE_LAG = 2,
};

/* For `expected` in `receive`: the caller does not know the length, and expects a short message.
 * The link may read ahead, so that data and later messages take no system call of their own. */
#define PLAIT_READ_AHEAD SIZE_MAX

/* A received message. Its pointers are valid until it is released. */
typedef struct {
  const void *header; /* aligned to 8 bytes */
  void *data;         /* NULL until all of the data has arrived */
  size_t bytes;       /* the length of the data, which is known as soon as the header is */
} plait_message;

/* A buffer of this process that the peer may access remotely. It lies in memory from plait_alloc,
 * and `region` plays the part of a registered-memory handle. */
typedef struct {
  const struct plait_region *region; /* NULL if there is no buffer */
  char *span;                        /* the buffer's first byte */
} plait_remote_buffer;

typedef struct plait_link plait_link;

typedef struct {
  const char *name; /* for the log */

  /* Returns a buffer of the transport's in which the caller may build the next message, or NULL
   * while there is no room. Passing that buffer to `send` saves a copy. */
  void *(*reserve)(plait_link *link, size_t bytes);

  /* Optional. Like `reserve`, for when that or `send` has found no room and the message should not
   * wait for the peer. The next `send` then goes through the buffer that this returns. */
  void *(*reserve_overflow)(plait_link *link, size_t bytes);

  /* Optional. Like `reserve`, for a reply to the message that the link holds, and of the same
   * length. The buffer is either that message's own data, which is already in this core's cache, or
   * the `reply` buffer that the peer passed to `send_zero_copy`. Returns NULL if the link holds no
   * message or has no such buffer. Otherwise the next send must be of this buffer, and the held
   * message must be released before `receive` is called again. */
  void *(*reserve_reply)(plait_link *link, size_t bytes);

  /* Sends one message. `data` is the reserved buffer or any other memory, and may be NULL if
   * `bytes` is 0. False means that the message has not been taken whole, and the caller must repeat
   * the call with the same arguments before it sends anything else. True means local completion:
   * the caller may reuse `header` and `data`, but the peer need not have the message yet. */
  bool (*send)(plait_link *link, const void *header, const void *data, size_t bytes);

  /* Optional, together with `zero_copy_acknowledged`. Sends a message whose data the peer reads
   * directly from `data`. False means that nothing was sent, and the caller may use `send` instead.
   * If `reply` has a region, the peer may write its reply directly there, so the caller must pass
   * that address as `into` when it receives the reply. The peer may access both buffers until the
   * send is acknowledged. `number` is set to the link's number for the send. */
  bool (*send_zero_copy)(plait_link *link, const void *header, plait_remote_buffer data,
                         plait_remote_buffer reply, size_t bytes, uint32_t *number);

  /* Whether the peer has released the message that `send_zero_copy` gave this number. A caller that
   * sleeps until then arms the link for POLLOUT. */
  bool (*zero_copy_acknowledged)(plait_link *link, uint32_t number);

  /* Returns true, and fills in `message`, once the header of the oldest message has arrived. The
   * link then holds that message: further calls return the same one, until it is released. The data
   * may come later than the header, so the caller repeats the call while `message->data` is NULL.
   *
   * `expected` is the length of the data. A caller that does not know it passes 0 or
   * PLAIT_READ_AHEAD, and passes `message->bytes` from the next call on. After any other value the
   * header is still valid, but the link cannot be used again, because a byte stream may have been
   * read past the message.
   *
   * `into` is where the caller wants the data, or NULL. It is a hint: `message->data` may be that
   * address or a buffer of the transport's, from which the caller then copies. */
  bool (*receive)(plait_link *link, size_t expected, void *into, plait_message *message);

  /* Gives up the held message, so that `receive` moves on to the next. */
  void (*release)(plait_link *link);

  /* Asks to be woken when a receive (POLLIN) or a send (POLLOUT) may make progress. Returns the
   * events for which to poll the link's descriptor, which need not be `events`. What happened
   * before this call need not wake anyone, so the caller tries once more before it sleeps. */
  short (*arm)(plait_link *link, short events);

  /* Whether closing the link now would lose nothing that was sent. It is called repeatedly at
   * shutdown, and may discard incoming messages, so no receive may follow it. */
  bool (*delivered)(plait_link *link);

  /* Closes the link and frees it, whatever is still in progress. */
  void (*close)(plait_link *link);
} plait_transport;

/* The transport writes these fields, and the layers above read them. */
struct plait_link {
  const plait_transport *transport;
  int descriptor; /* to poll while waiting; without one (-1), a waiting thread sleeps only briefly
                   */
  /* For send and receive: the length of the fragments in which long data should go. 0 means
   * PLAIT_MESSAGE_MAX. */
  size_t fragment_bytes;
  /* The directions (POLLIN, POLLOUT) in which waiting is useless, because the peer has closed the
   * link or violated the protocol. Messages that had already arrived can still be received. */
  short ended;
  /* If the link ended for a cause in this process, a string literal that says why. Otherwise it is
   * NULL, and the peer is taken to be the cause. */
  const char *fault;
  /* A transport that moves a message in parts adds their bytes here, so that a slow link is not
   * mistaken for a stalled one. */
  uint64_t bytes_moved;
};

#endif

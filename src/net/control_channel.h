/* The control connections of a process, which its communicators share. One is dialled when there is
 * first a message for a peer, and then stays open. A process that closes in good order says so
 * first, so a connection that ends without that means that the peer has died. The
 * exception is a TCP reset, which a firewall can cause too: the peer is then dialled again, and has
 * died only if that fails. Messages arrive once and in order, however often that happens. */
#ifndef PLAIT_NET_CONTROL_CHANNEL_H
#define PLAIT_NET_CONTROL_CHANNEL_H

#include "net/connection_manager.h"

typedef struct plait_control_channel plait_control_channel;

/* What is known of a peer. It has left if it closed in good order, or could not be reached. */
typedef enum { PLAIT_CHANNEL_ALIVE, PLAIT_CHANNEL_LEFT, PLAIT_CHANNEL_DEAD } plait_channel_state;

/* All are called on the loop's thread, with no lock held. */
typedef struct {
  void *user;
  /* A control message has come. False if this process no longer has that communicator. */
  bool (*message)(void *user, int32_t peer, uint64_t comm, const void *message, size_t size);
  /* The peer has answered a message by saying that it no longer has the communicator. */
  void (*unknown_comm)(void *user, int32_t peer, uint64_t comm);
  /* At most once for a peer. `reason` is why a dial failed, or NULL. */
  void (*ended)(void *user, int32_t peer, plait_channel_state state, const char *reason);
  /* This process has run short of something, or the peer has refused its handshake. */
  void (*failed)(void *user, int32_t peer, plait_status status, const char *message);
} plait_control_channel_callbacks;

/* ---- On the loop's thread, or before the loop runs ---- */

plait_status plait_control_channel_open(uv_loop_t *loop, plait_connection_manager *manager,
                                        int32_t size, plait_time keepalive,
                                        plait_control_channel_callbacks callbacks,
                                        plait_control_channel **channel);
/* These two take the connection manager's callbacks for PLAIT_CONNECTION_CONTROL. */
void plait_control_channel_connected(plait_control_channel *channel,
                                     const plait_connection *connection);
void plait_control_channel_unreachable(plait_control_channel *channel, int32_t rank,
                                       plait_status status, const char *message);
plait_channel_state plait_control_channel_state(plait_control_channel *channel, int32_t peer);
/* Closes the libuv handles, so that the loop can end. The sockets stay open. */
void plait_control_channel_stop(plait_control_channel *channel);

/* ---- From any thread ---- */

/* Queues a message. The loop's thread sends it soon, unless a flush does so first. */
void plait_control_channel_send(plait_control_channel *channel, int32_t peer, uint64_t comm,
                                const void *message, size_t size);
/* Sends what is queued, as far as it can without blocking or dialling. */
void plait_control_channel_flush(plait_control_channel *channel);

/* Tells every peer that this process is closing, and waits a short while for that to arrive. The
 * loop must still be running, since a connection may have to be made again. NULL is accepted. */
void plait_control_channel_say_goodbye(plait_control_channel *channel);

/* Once the loop has ended: closes the sockets and frees the channel. NULL is accepted. */
void plait_control_channel_close(plait_control_channel *channel);

#endif

/* Each message of a link is one MPI message: the header, directly followed by the data. */
#include "mpi/channel.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

enum {
  /* One message can arrive while the caller works on the other. */
  POSTED_RECEIVES = 2,
  /* A standard send may complete as soon as the message is in the receiver's unexpected-message
   * queue, which MPI does not bound. So after this many bytes one send is synchronous, and
   * completes only when the receiver has caught up. */
  MOST_UNCONFIRMED_BYTES = 512 * 1024,
  /* What each message is taken to cost in that queue, on top of its data. */
  QUEUE_ENTRY_BYTES = 4096,
  /* Room for all the eager messages that a sender's credits allow. */
  MOST_BUFFERED_BYTES = PLAIT_EAGER_BUFFER
};

struct plait_mpi_buffer {
  plait_mpi_buffer *next;
  _Alignas(8) MPI_Request request;
  _Alignas(8) uint32_t bytes; /* of the data */
  bool invalid;               /* its transfer was abandoned, so it is never read */
  bool leaked;                /* MPI may still use it, so it is never freed */
  _Alignas(8) char message[];
};

_Static_assert(offsetof(plait_mpi_buffer, message) + PLAIT_HEADER_BYTES == PLAIT_CACHE_LINE,
               "the data starts on a cache line");

static size_t buffer_size(size_t bytes) {
  return (1 + plait_divide_up(bytes, PLAIT_CACHE_LINE)) * PLAIT_CACHE_LINE;
}

static char *data_of(plait_mpi_buffer *buffer) { return buffer->message + PLAIT_HEADER_BYTES; }

static plait_mpi_buffer *make_buffer(size_t bytes) {
  plait_mpi_buffer *buffer = aligned_alloc(PLAIT_CACHE_LINE, buffer_size(bytes));
  if (buffer) *buffer = (plait_mpi_buffer){.request = MPI_REQUEST_NULL};
  return buffer;
}

static bool is_pending(const plait_mpi_buffer *buffer) {
  return buffer->request != MPI_REQUEST_NULL;
}

static void free_buffer(plait_mpi_buffer *buffer) {
  PLAIT_ASSERT(!buffer || !is_pending(buffer));
  if (buffer && !buffer->leaked) free(buffer);
}

static void push(plait_mpi_buffer_queue *queue, plait_mpi_buffer *buffer) {
  buffer->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = buffer;
  queue->last = buffer;
}

static plait_mpi_buffer *pop(plait_mpi_buffer_queue *queue) {
  plait_mpi_buffer *buffer = queue->first;
  PLAIT_ASSERT(buffer);
  queue->first = buffer->next;
  return buffer;
}

/* ---- Errors ---- */

static void abandon_request(plait_mpi_buffer *buffer) {
  if (!buffer || !is_pending(buffer)) return;
  MPI_Test(&buffer->request, &(int){0}, MPI_STATUS_IGNORE);
  buffer->invalid = true;
  buffer->leaked = is_pending(buffer);
  if (buffer->leaked) MPI_Request_free(&buffer->request);
  buffer->request = MPI_REQUEST_NULL;
}

void plait_mpi_channel_abandon(plait_mpi_channel *channel) {
  channel->abandoned = true;
  abandon_request(channel->outgoing);
  for (plait_mpi_buffer *buffer = channel->buffered.first; buffer; buffer = buffer->next)
    abandon_request(buffer);
  for (plait_mpi_buffer *buffer = channel->receives.first; buffer; buffer = buffer->next) {
    if (is_pending(buffer)) MPI_Cancel(&buffer->request);
    abandon_request(buffer);
  }
}

/* Abandons the channel if an MPI call failed. MPI does not say what it may still do with the buffer
 * of such a call, so that buffer is leaked. */
static bool check(plait_mpi_channel *channel, plait_mpi_buffer *buffer, const char *function,
                  int code) {
  if (code == MPI_SUCCESS) return true;
  if (buffer) {
    buffer->request = MPI_REQUEST_NULL;
    buffer->invalid = buffer->leaked = true;
  }
  channel->failed_function = function;
  channel->failed_code = code;
  plait_mpi_channel_abandon(channel);
  return false;
}

static bool has_completed(plait_mpi_channel *channel, plait_mpi_buffer *buffer,
                          MPI_Status *status) {
  int completed = !buffer->invalid;
  return (!is_pending(buffer) ||
          check(channel, buffer, "MPI_Test", MPI_Test(&buffer->request, &completed, status))) &&
         completed;
}

/* ---- Sending ---- */

static void start_send(plait_mpi_channel *channel, plait_mpi_buffer *buffer, const void *header,
                       const void *data, size_t bytes, bool synchronous) {
  PLAIT_ASSERT(!channel->abandoned && !is_pending(buffer));
  PLAIT_ASSERT(bytes <= PLAIT_MESSAGE_MAX);
  memcpy(buffer->message, header, PLAIT_HEADER_BYTES);
  if (bytes > 0 && data != data_of(buffer)) memcpy(data_of(buffer), data, bytes);
  buffer->bytes = (uint32_t)bytes;
  channel->sent++;
  check(channel, buffer, synchronous ? "MPI_Issend" : "MPI_Isend",
        (synchronous ? MPI_Issend : MPI_Isend)(buffer->message, (int)(PLAIT_HEADER_BYTES + bytes),
                                               MPI_BYTE, channel->peer, channel->peer_tag,
                                               channel->comm, &buffer->request));
}

static bool free_completed_sends(plait_mpi_channel *channel) {
  size_t before = channel->buffered_bytes;
  while (channel->buffered.first &&
         has_completed(channel, channel->buffered.first, MPI_STATUS_IGNORE)) {
    PLAIT_ASSERT(channel->buffered_bytes >= buffer_size(channel->buffered.first->bytes));
    channel->buffered_bytes -= buffer_size(channel->buffered.first->bytes);
    free_buffer(pop(&channel->buffered));
  }
  PLAIT_ASSERT((channel->buffered_bytes == 0) == !channel->buffered.first);
  return channel->buffered_bytes != before;
}

static bool send_buffered(plait_mpi_channel *channel, const void *header, const void *data,
                          size_t bytes) {
  plait_mpi_buffer *buffer = channel->buffered_bytes + buffer_size(bytes) <= MOST_BUFFERED_BYTES
                                 ? make_buffer(bytes)
                                 : NULL;
  if (!buffer) return false;
  channel->buffered_bytes += buffer_size(bytes);
  push(&channel->buffered, buffer);
  start_send(channel, buffer, header, data, bytes, true);
  free_completed_sends(channel);
  return true;
}

void *plait_mpi_channel_reserve(plait_mpi_channel *channel) {
  return channel->abandoned ? NULL : data_of(channel->outgoing);
}

bool plait_mpi_channel_send(plait_mpi_channel *channel, const void *header, const void *data,
                            size_t bytes, bool may_buffer) {
  if (!channel->sending) {
    if (channel->abandoned) return false;
    if (may_buffer && send_buffered(channel, header, data, bytes)) return !channel->abandoned;
    channel->unconfirmed_bytes += bytes + QUEUE_ENTRY_BYTES;
    bool synchronous = channel->unconfirmed_bytes > MOST_UNCONFIRMED_BYTES;
    if (synchronous) channel->unconfirmed_bytes = 0;
    start_send(channel, channel->outgoing, header, data, bytes, synchronous);
  }
  channel->sending = !has_completed(channel, channel->outgoing, MPI_STATUS_IGNORE);
  return !channel->sending;
}

/* ---- Receiving ---- */

/* Posts a receive and takes ownership of its buffer, which is NULL if the allocation failed. */
static void post(plait_mpi_channel *channel, plait_mpi_buffer *buffer, size_t bytes) {
  if (!buffer) {
    check(channel, NULL, "making a buffer", MPI_ERR_NO_MEM);
    return;
  }
  PLAIT_ASSERT(!channel->abandoned && !is_pending(buffer));
  PLAIT_ASSERT(!channel->draining || channel->posted < channel->peer_sent);
  push(&channel->receives, buffer);
  channel->posted++;
  check(channel, buffer, "MPI_Irecv",
        MPI_Irecv(buffer->message, (int)(PLAIT_HEADER_BYTES + bytes), MPI_BYTE, channel->peer,
                  channel->tag, channel->comm, &buffer->request));
}

static size_t data_bytes(const MPI_Status *status) {
  int count = 0;
  MPI_Get_count(status, MPI_BYTE, &count);
  return (size_t)PLAIT_MAX(count - PLAIT_HEADER_BYTES, 0);
}

static bool has_arrived(plait_mpi_channel *channel, plait_mpi_buffer *buffer) {
  if (!is_pending(buffer)) return !buffer->invalid;
  MPI_Status status;
  if (!has_completed(channel, buffer, &status)) return false;
  buffer->bytes = (uint32_t)data_bytes(&status);
  return true;
}

bool plait_mpi_channel_receive(plait_mpi_channel *channel, plait_message *message) {
  plait_mpi_buffer *buffer = channel->receives.first;
  if (!buffer || !has_arrived(channel, buffer)) return false;
  *message = (plait_message){buffer->message, data_of(buffer), buffer->bytes};
  return true;
}

void plait_mpi_channel_release(plait_mpi_channel *channel) {
  plait_mpi_buffer *buffer = pop(&channel->receives);
  if (channel->draining || channel->abandoned)
    free_buffer(buffer);
  else
    post(channel, buffer, PLAIT_MESSAGE_MAX);
}

bool plait_mpi_channel_is_exhausted(const plait_mpi_channel *channel) {
  return channel->abandoned ||
         (channel->draining && channel->posted >= channel->peer_sent && !channel->receives.first);
}

/* ---- Draining ---- */

/* Cancels the receives that no message will match. MPI matches in order, so they are the newest. */
void plait_mpi_channel_drain(plait_mpi_channel *channel, uint64_t peer_sent) {
  PLAIT_ASSERT(!channel->draining && !channel->abandoned);
  channel->draining = true;
  channel->peer_sent = peer_sent;
  while (channel->posted > peer_sent && channel->receives.first &&
         is_pending(channel->receives.last)) {
    plait_mpi_buffer *surplus = channel->receives.last;
    if (!check(channel, surplus, "MPI_Cancel", MPI_Cancel(&surplus->request)) ||
        !check(channel, surplus, "MPI_Wait", MPI_Wait(&surplus->request, MPI_STATUS_IGNORE)))
      return;
    plait_mpi_buffer_queue kept = {0};
    while (channel->receives.first != surplus) push(&kept, pop(&channel->receives));
    channel->receives = kept;
    channel->posted--;
    free_buffer(surplus);
  }
}

/* This takes little memory, since the sender keeps to MOST_UNCONFIRMED_BYTES and
 * MOST_BUFFERED_BYTES. */
static bool receive_remaining(plait_mpi_channel *channel) {
  bool progressed = false;
  while (channel->posted < channel->peer_sent && !channel->abandoned) {
    int found = 0;
    MPI_Status status;
    int code = MPI_Iprobe(channel->peer, channel->tag, channel->comm, &found, &status);
    if (!check(channel, NULL, "MPI_Iprobe", code) || !found) break;
    post(channel, make_buffer(data_bytes(&status)), data_bytes(&status));
    progressed = true;
  }
  for (plait_mpi_buffer *buffer = channel->receives.first; buffer; buffer = buffer->next)
    progressed |= is_pending(buffer) && has_arrived(channel, buffer);
  return progressed;
}

bool plait_mpi_channel_progress(plait_mpi_channel *channel) {
  bool progressed = free_completed_sends(channel);
  if (!channel->draining) return progressed;
  progressed |=
      is_pending(channel->outgoing) && has_completed(channel, channel->outgoing, MPI_STATUS_IGNORE);
  return receive_remaining(channel) || progressed;
}

bool plait_mpi_channel_is_drained(const plait_mpi_channel *channel) {
  if (!channel->draining || channel->posted < channel->peer_sent) return false;
  for (const plait_mpi_buffer *buffer = channel->receives.first; buffer; buffer = buffer->next)
    if (is_pending(buffer)) return false;
  return !channel->buffered.first && !is_pending(channel->outgoing);
}

/* ---- Opening and freeing ---- */

plait_status plait_mpi_channel_open(plait_mpi_channel *channel) {
  channel->outgoing = make_buffer(PLAIT_MESSAGE_MAX);
  if (!channel->outgoing) return plait_fail_memory("an MPI link");
  for (int i = 0; i < POSTED_RECEIVES && !channel->abandoned; i++)
    post(channel, make_buffer(PLAIT_MESSAGE_MAX), PLAIT_MESSAGE_MAX);
  return plait_mpi_check(channel->failed_function, channel->failed_code);
}

void plait_mpi_channel_free(plait_mpi_channel *channel) {
  free_buffer(channel->outgoing);
  while (channel->buffered.first) free_buffer(pop(&channel->buffered));
  while (channel->receives.first) free_buffer(pop(&channel->receives));
}

/* A message is one MPI message: the header, and the data right behind it. */
#include "mpi/channel.h"

#include <stdlib.h>
#include <string.h>

enum {
  /* One arrives while the caller works on the other. */
  POSTED_RECEIVES = 2,
  /* A send may end as soon as MPI has queued it at the receiver, and nothing bounds that queue. So
   * after this much, one is synchronous: it ends only when the receiver has caught up. */
  MOST_UNCONFIRMED = 512 * 1024,
  QUEUE_ENTRY_COST = 4096,
  /* Room for all that a mailbox may send unasked. */
  MOST_LEFT = 320 * 1024
};

struct plait_mpi_parcel {
  plait_mpi_parcel *next;
  _Alignas(8) MPI_Request request;
  _Alignas(8) uint32_t bytes; /* of the data */
  bool forsaken;              /* it is never read */
  bool lost;                  /* MPI may use it at any time, so it is never freed */
  _Alignas(8) char message[];
};

_Static_assert(offsetof(plait_mpi_parcel, message) + PLAIT_HEADER_BYTES == PLAIT_CACHE_LINE,
               "the data starts on a cache line");

static size_t parcel_size(size_t bytes) {
  return (1 + plait_divide_up(bytes, PLAIT_CACHE_LINE)) * PLAIT_CACHE_LINE;
}

static char *data_of(plait_mpi_parcel *parcel) { return parcel->message + PLAIT_HEADER_BYTES; }

static plait_mpi_parcel *make_parcel(size_t bytes) {
  plait_mpi_parcel *parcel = aligned_alloc(PLAIT_CACHE_LINE, parcel_size(bytes));
  if (parcel) *parcel = (plait_mpi_parcel){.request = MPI_REQUEST_NULL};
  return parcel;
}

static void free_parcel(plait_mpi_parcel *parcel) {
  if (parcel && !parcel->lost) free(parcel);
}

static void push(plait_mpi_parcels *parcels, plait_mpi_parcel *parcel) {
  parcel->next = NULL;
  *(parcels->first ? &parcels->last->next : &parcels->first) = parcel;
  parcels->last = parcel;
}

static plait_mpi_parcel *pop(plait_mpi_parcels *parcels) {
  plait_mpi_parcel *parcel = parcels->first;
  parcels->first = parcel->next;
  return parcel;
}

static bool is_pending(const plait_mpi_parcel *parcel) {
  return parcel->request != MPI_REQUEST_NULL;
}

/* ---- Errors ---- */

static void forsake(plait_mpi_parcel *parcel) {
  if (!parcel || !is_pending(parcel)) return;
  MPI_Test(&parcel->request, &(int){0}, MPI_STATUS_IGNORE);
  parcel->forsaken = true;
  parcel->lost = is_pending(parcel);
  if (parcel->lost) MPI_Request_free(&parcel->request);
  parcel->request = MPI_REQUEST_NULL;
}

void plait_mpi_channel_sever(plait_mpi_channel *channel) {
  channel->severed = true;
  forsake(channel->outgoing);
  for (plait_mpi_parcel *parcel = channel->left.first; parcel; parcel = parcel->next)
    forsake(parcel);
  for (plait_mpi_parcel *parcel = channel->inbox.first; parcel; parcel = parcel->next) {
    if (is_pending(parcel)) MPI_Cancel(&parcel->request);
    forsake(parcel);
  }
}

/* What MPI still does with the parcel of a call that failed is unknown. */
static bool check(plait_mpi_channel *channel, plait_mpi_parcel *parcel, const char *function,
                  int code) {
  if (code == MPI_SUCCESS) return true;
  if (parcel) {
    parcel->request = MPI_REQUEST_NULL;
    parcel->forsaken = parcel->lost = true;
  }
  channel->failed_function = function;
  channel->failed_code = code;
  plait_mpi_channel_sever(channel);
  return false;
}

static bool has_ended(plait_mpi_channel *channel, plait_mpi_parcel *parcel, MPI_Status *status) {
  int ended = !parcel->forsaken;
  return (!is_pending(parcel) ||
          check(channel, parcel, "MPI_Test", MPI_Test(&parcel->request, &ended, status))) &&
         ended;
}

/* ---- Sending ---- */

static void start_send(plait_mpi_channel *channel, plait_mpi_parcel *parcel, const void *header,
                       const void *data, size_t bytes, bool synchronous) {
  memcpy(parcel->message, header, PLAIT_HEADER_BYTES);
  if (bytes > 0 && data != data_of(parcel)) memcpy(data_of(parcel), data, bytes);
  parcel->bytes = (uint32_t)bytes;
  channel->sent++;
  check(channel, parcel, synchronous ? "MPI_Issend" : "MPI_Isend",
        (synchronous ? MPI_Issend : MPI_Isend)(parcel->message, (int)(PLAIT_HEADER_BYTES + bytes),
                                               MPI_BYTE, channel->peer, channel->peer_tag,
                                               channel->comm, &parcel->request));
}

static bool collect_left(plait_mpi_channel *channel) {
  size_t before = channel->left_cost;
  while (channel->left.first && has_ended(channel, channel->left.first, MPI_STATUS_IGNORE)) {
    channel->left_cost -= parcel_size(channel->left.first->bytes);
    free_parcel(pop(&channel->left));
  }
  return channel->left_cost != before;
}

static bool leave_copy(plait_mpi_channel *channel, const void *header, const void *data,
                       size_t bytes) {
  plait_mpi_parcel *parcel =
      channel->left_cost + parcel_size(bytes) <= MOST_LEFT ? make_parcel(bytes) : NULL;
  if (!parcel) return false;
  channel->left_cost += parcel_size(bytes);
  push(&channel->left, parcel);
  start_send(channel, parcel, header, data, bytes, true);
  collect_left(channel);
  return true;
}

void *plait_mpi_channel_reserve(plait_mpi_channel *channel) {
  return channel->severed ? NULL : data_of(channel->outgoing);
}

bool plait_mpi_channel_send(plait_mpi_channel *channel, const void *header, const void *data,
                            size_t bytes, bool leave) {
  if (!channel->sending) {
    if (channel->severed) return false;
    if (leave && leave_copy(channel, header, data, bytes)) return !channel->severed;
    channel->unconfirmed_cost += bytes + QUEUE_ENTRY_COST;
    bool synchronous = channel->unconfirmed_cost > MOST_UNCONFIRMED;
    if (synchronous) channel->unconfirmed_cost = 0;
    start_send(channel, channel->outgoing, header, data, bytes, synchronous);
  }
  channel->sending = !has_ended(channel, channel->outgoing, MPI_STATUS_IGNORE);
  return !channel->sending;
}

/* ---- Receiving ---- */

/* Takes the parcel, which is NULL if there was no memory for it. */
static void post(plait_mpi_channel *channel, plait_mpi_parcel *parcel, size_t bytes) {
  if (!parcel) {
    check(channel, NULL, "making a buffer", MPI_ERR_NO_MEM);
    return;
  }
  push(&channel->inbox, parcel);
  channel->posted++;
  check(channel, parcel, "MPI_Irecv",
        MPI_Irecv(parcel->message, (int)(PLAIT_HEADER_BYTES + bytes), MPI_BYTE, channel->peer,
                  channel->tag, channel->comm, &parcel->request));
}

static size_t data_bytes(const MPI_Status *status) {
  int count = 0;
  MPI_Get_count(status, MPI_BYTE, &count);
  return (size_t)PLAIT_MAX(count - PLAIT_HEADER_BYTES, 0);
}

static bool has_arrived(plait_mpi_channel *channel, plait_mpi_parcel *parcel) {
  if (!is_pending(parcel)) return !parcel->forsaken;
  MPI_Status status;
  if (!has_ended(channel, parcel, &status)) return false;
  parcel->bytes = (uint32_t)data_bytes(&status);
  return true;
}

bool plait_mpi_channel_receive(plait_mpi_channel *channel, plait_message *message) {
  plait_mpi_parcel *parcel = channel->inbox.first;
  if (!parcel || !has_arrived(channel, parcel)) return false;
  *message = (plait_message){parcel->message, data_of(parcel), parcel->bytes};
  return true;
}

void plait_mpi_channel_release(plait_mpi_channel *channel) {
  plait_mpi_parcel *parcel = pop(&channel->inbox);
  if (channel->limited || channel->severed)
    free_parcel(parcel);
  else
    post(channel, parcel, PLAIT_MESSAGE_MAX);
}

bool plait_mpi_channel_is_exhausted(const plait_mpi_channel *channel) {
  return channel->severed ||
         (channel->limited && channel->posted >= channel->limit && !channel->inbox.first);
}

/* ---- Ending ---- */

/* MPI fills receives in order, so those that nothing will fill are the last. */
void plait_mpi_channel_limit(plait_mpi_channel *channel, uint64_t limit) {
  channel->limited = true;
  channel->limit = limit;
  while (channel->posted > limit && channel->inbox.first && is_pending(channel->inbox.last)) {
    plait_mpi_parcel *surplus = channel->inbox.last;
    if (!check(channel, surplus, "MPI_Cancel", MPI_Cancel(&surplus->request)) ||
        !check(channel, surplus, "MPI_Wait", MPI_Wait(&surplus->request, MPI_STATUS_IGNORE)))
      return;
    plait_mpi_parcels kept = {0};
    while (channel->inbox.first != surplus) push(&kept, pop(&channel->inbox));
    channel->inbox = kept;
    channel->posted--;
    free_parcel(surplus);
  }
}

/* The sender's own bounds keep what is fetched small. */
static bool fetch_the_rest(plait_mpi_channel *channel) {
  bool moved = false;
  while (channel->posted < channel->limit && !channel->severed) {
    int found = 0;
    MPI_Status status;
    int code = MPI_Iprobe(channel->peer, channel->tag, channel->comm, &found, &status);
    if (!check(channel, NULL, "MPI_Iprobe", code) || !found) break;
    post(channel, make_parcel(data_bytes(&status)), data_bytes(&status));
    moved = true;
  }
  for (plait_mpi_parcel *parcel = channel->inbox.first; parcel; parcel = parcel->next)
    moved |= is_pending(parcel) && has_arrived(channel, parcel);
  return moved;
}

bool plait_mpi_channel_advance(plait_mpi_channel *channel) {
  bool moved = collect_left(channel);
  if (!channel->limited) return moved;
  moved |=
      is_pending(channel->outgoing) && has_ended(channel, channel->outgoing, MPI_STATUS_IGNORE);
  return fetch_the_rest(channel) || moved;
}

bool plait_mpi_channel_is_quiet(const plait_mpi_channel *channel) {
  if (!channel->limited || channel->posted < channel->limit) return false;
  for (const plait_mpi_parcel *parcel = channel->inbox.first; parcel; parcel = parcel->next)
    if (is_pending(parcel)) return false;
  return !channel->left.first && !is_pending(channel->outgoing);
}

plait_status plait_mpi_channel_open(plait_mpi_channel *channel) {
  channel->outgoing = make_parcel(PLAIT_MESSAGE_MAX);
  if (!channel->outgoing) return plait_fail_memory("an MPI link");
  for (int i = 0; i < POSTED_RECEIVES && !channel->severed; i++)
    post(channel, make_parcel(PLAIT_MESSAGE_MAX), PLAIT_MESSAGE_MAX);
  return plait_mpi_check(channel->failed_function, channel->failed_code);
}

void plait_mpi_channel_free(plait_mpi_channel *channel) {
  free_parcel(channel->outgoing);
  while (channel->left.first) free_parcel(pop(&channel->left));
  while (channel->inbox.first) free_parcel(pop(&channel->inbox));
}

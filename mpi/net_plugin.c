/* Keeps a node's MPI links, and tends them on its background thread. MPI moves data only while it
 * is being called and has nothing to sleep on, so a timer ticks: quickly after something has
 * happened, and then ever more slowly. */
#include "mpi/net_plugin.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "mpi/mpi_link.h"

/* Even with nothing under way here, MPI may owe a peer an acknowledgement. */
enum { QUICKEST_TICK_MS = 1, SLOWEST_BUSY_TICK_MS = 4, SLOWEST_TICK_MS = 100 };
#define LONGEST_PARTING (2 * PLAIT_SECOND)
#define PARTING_PAUSE (200 * PLAIT_MICROSECOND)

/* No link has it. */
enum { IDLE_TAG = 0 };

typedef struct entry {
  plait_mpi_link link;
  uv_poll_t poll; /* of the side link */
  uint64_t comm;
  struct entry *next;
} entry;

typedef struct {
  plait_net_plugin carrier;
  uv_async_t wake;
  uv_timer_t timer;
  uint64_t last_event_ms;
  /* A driver sets `alerted` and then reads `dozing`, and the loop does the reverse, so one of them
   * sees the other. */
  _Atomic bool alerted, dozing;
  int finalize_key;

  pthread_mutex_t lock; /* over the rest, and taken before a link's */
  MPI_Comm comm;        /* MPI_COMM_NULL once it has retired */
  entry *entries;
  int last_tag, highest_tag;
  bool has_strays; /* a link was severed, so MPI may hold messages with its tag */
} mpi_carrier;

static mpi_carrier *as_mpi(plait_net_plugin *carrier) {
  return PLAIT_CONTAINER(carrier, mpi_carrier, carrier);
}

/* ---- Tending ---- */

static void on_entry_closed(uv_handle_t *handle) {
  entry *e = PLAIT_CONTAINER(handle, entry, poll);
  plait_mpi_link_free(&e->link);
  free(e);
}

static void drop(entry **place) {
  entry *e = *place;
  *place = e->next;
  uv_close((uv_handle_t *)&e->poll, on_entry_closed);
}

static void on_timer(uv_timer_t *handle);

static void set_timer(mpi_carrier *self, bool eventful, bool busy) {
  uint64_t now = uv_now(self->timer.loop);
  if (eventful) self->last_event_ms = now;
  uint64_t tick = PLAIT_MIN(QUICKEST_TICK_MS + (now - self->last_event_ms) / 4,
                            busy ? SLOWEST_BUSY_TICK_MS : SLOWEST_TICK_MS);
  self->dozing = tick > QUICKEST_TICK_MS;
  uv_timer_start(&self->timer, on_timer, self->alerted ? QUICKEST_TICK_MS : tick, 0);
}

static void tend(mpi_carrier *self, bool eventful) {
  eventful |= atomic_exchange(&self->alerted, false);
  bool busy = false, moved = false;
  pthread_mutex_lock(&self->lock);
  bool ticks = self->comm != MPI_COMM_NULL && self->entries;
  if (ticks) MPI_Iprobe(MPI_ANY_SOURCE, IDLE_TAG, self->comm, &(int){0}, MPI_STATUS_IGNORE);
  for (entry **place = &self->entries, *e; (e = *place);) {
    plait_mpi_standing standing = plait_mpi_link_tend(&e->link, false);
    plait_mpi_text fault;
    if (standing.severed && plait_mpi_link_take_fault(&e->link, &fault))
      self->carrier.failed(self->carrier.user, e->comm, e->link.channel.peer, fault.text);
    moved |= standing.moved;
    busy |= standing.busy;
    self->has_strays |= standing.severed;
    if (!standing.listens) uv_poll_stop(&e->poll);
    if (standing.closed && standing.over)
      drop(place);
    else
      place = &e->next;
  }
  pthread_mutex_unlock(&self->lock);
  if (ticks) set_timer(self, eventful || moved, busy);
  if (moved && busy) uv_async_send(&self->wake);
}

static void on_timer(uv_timer_t *handle) { tend(handle->data, false); }
static void on_wake(uv_async_t *handle) { tend(handle->data, true); }

/* The wake-up makes one round of all the descriptors that are ready. */
static void on_readable(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  plait_mpi_link_listen(&PLAIT_CONTAINER(handle, entry, poll)->link);
  uv_async_send(&((mpi_carrier *)handle->data)->wake);
}

static void alert(void *user, bool urgent) {
  mpi_carrier *self = user;
  self->alerted = true;
  if (urgent || atomic_exchange(&self->dozing, false)) uv_async_send(&self->wake);
}

/* ---- Opening a link ---- */

static bool is_taken(const mpi_carrier *self, int peer, int tag) {
  for (const entry *e = self->entries; e; e = e->next)
    if (e->link.channel.tag == tag && e->link.channel.peer == peer) return true;
  return false;
}

static plait_status choose_tag(mpi_carrier *self, plait_mpi_channel *channel) {
  for (int tries = 0; tries < self->highest_tag; tries++) {
    if (self->last_tag == self->highest_tag && self->has_strays) break;
    channel->tag = self->last_tag = self->last_tag % self->highest_tag + 1;
    if (!is_taken(self, channel->peer, channel->tag)) return PLAIT_OK;
  }
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "all of MPI's %d tags are used up", self->highest_tag);
}

static plait_status admit(mpi_carrier *self, entry *e) {
  if (self->comm == MPI_COMM_NULL) return plait_fail(PLAIT_ERR_SYSTEM, PLAIT_MPI_FINALIZED);
  e->link.channel.comm = self->comm;
  plait_status status = choose_tag(self, &e->link.channel);
  if (status == PLAIT_OK) status = plait_mpi_link_open(&e->link);
  if (status != PLAIT_OK) return status;
  int code = uv_poll_init(self->wake.loop, &e->poll, e->link.side->waitable.descriptor);
  if (code != 0) {
    plait_mpi_link_finalize(&e->link);
    return plait_fail(PLAIT_ERR_SYSTEM, "cannot watch a link: %s", uv_strerror(code));
  }
  e->poll.data = self;
  uv_poll_start(&e->poll, UV_READABLE, on_readable);
  e->next = self->entries;
  self->entries = e;
  return PLAIT_OK;
}

static plait_status open_link(plait_net_plugin *carrier, uint64_t comm, int32_t peer, bool mail,
                              plait_link *side, plait_link **link) {
  mpi_carrier *self = as_mpi(carrier);
  entry *e = malloc(sizeof *e);
  if (!e) {
    side->transport->close(side);
    return plait_fail_memory("an MPI link");
  }
  *e = (entry){
      .link = {.alert = alert, .user = self, .mail = mail, .side = side, .channel.peer = peer},
      .comm = comm};
  pthread_mutex_lock(&self->lock);
  plait_status status = admit(self, e);
  pthread_mutex_unlock(&self->lock);
  if (status != PLAIT_OK) {
    on_entry_closed((uv_handle_t *)&e->poll);
    return status;
  }
  /* Under TLS, the handshake's last read may have taken the greeting off the socket. */
  plait_mpi_link_listen(&e->link);
  uv_async_send(&self->wake);
  *link = &e->link.link;
  return PLAIT_OK;
}

/* ---- Retiring ---- */

/* Ends every link, as far as the peers answer in time. */
static void part_from_all(mpi_carrier *self) {
  struct timespec pause = plait_time_to_timespec(PARTING_PAUSE);
  for (plait_time end = plait_now() + LONGEST_PARTING; plait_now() < end; nanosleep(&pause, NULL)) {
    bool over = true;
    for (entry *e = self->entries; e; e = e->next) over &= plait_mpi_link_tend(&e->link, true).over;
    if (over) break;
  }
  for (entry *e = self->entries; e; e = e->next) plait_mpi_link_finalize(&e->link);
}

/* The deleter of an attribute of MPI_COMM_SELF, which MPI_Finalize runs while MPI still works. So
 * the background thread lets go of MPI in time, even if the program destroys nothing. */
static int retire(MPI_Comm owner, int key, void *value, void *unused) {
  (void)owner, (void)key, (void)unused;
  mpi_carrier *self = value;
  pthread_mutex_lock(&self->lock);
  part_from_all(self);
  MPI_Comm comm = self->comm;
  self->comm = MPI_COMM_NULL;
  pthread_mutex_unlock(&self->lock);
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  return MPI_SUCCESS;
}

/* This retires too. */
static void stop_watching_finalize(mpi_carrier *self) {
  MPI_Comm_delete_attr(MPI_COMM_SELF, self->finalize_key);
  MPI_Comm_free_keyval(&self->finalize_key);
}

static void stop(plait_net_plugin *carrier) {
  mpi_carrier *self = as_mpi(carrier);
  pthread_mutex_lock(&self->lock);
  part_from_all(self);
  while (self->entries) drop(&self->entries);
  pthread_mutex_unlock(&self->lock);
  uv_close((uv_handle_t *)&self->wake, NULL);
  uv_close((uv_handle_t *)&self->timer, NULL);
}

static void free_carrier(plait_net_plugin *carrier) {
  mpi_carrier *self = as_mpi(carrier);
  if (self->comm != MPI_COMM_NULL) stop_watching_finalize(self);
  free(self);
}

/* ---- Opening ---- */

static plait_status check_threads(void) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return PLAIT_OK;
  return plait_fail(
      PLAIT_ERR_UNSUPPORTED,
      "PLAIT_TRANSPORT is mpi, so plait's own thread calls MPI, but MPI provides only "
      "MPI_THREAD_%s: ask MPI_Init_thread for MPI_THREAD_MULTIPLE, or choose the "
      "transport auto",
      level == MPI_THREAD_SERIALIZED ? "SERIALIZED"
      : level == MPI_THREAD_FUNNELED ? "FUNNELED"
                                     : "SINGLE");
}

static plait_status watch_finalize(mpi_carrier *self) {
  plait_status status = plait_mpi_check(
      "MPI_Comm_create_keyval",
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, retire, &self->finalize_key, NULL));
  if (status != PLAIT_OK) return status;
  status = plait_mpi_check("MPI_Comm_set_attr",
                           MPI_Comm_set_attr(MPI_COMM_SELF, self->finalize_key, self));
  if (status != PLAIT_OK) MPI_Comm_free_keyval(&self->finalize_key);
  return status;
}

plait_status plait_mpi_net_plugin_open(MPI_Comm comm, uv_loop_t *loop, plait_net_plugin **carrier) {
  plait_status status = check_threads();
  if (status != PLAIT_OK) return status;
  mpi_carrier *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the MPI transport");
  *self = (mpi_carrier){.carrier = {.open_link = open_link, .stop = stop, .free = free_carrier},
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .comm = MPI_COMM_NULL,
                        .highest_tag = INT16_MAX};
  int *highest_tag = NULL, found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &found);
  if (found) self->highest_tag = *highest_tag;
  status = watch_finalize(self);
  int code = status == PLAIT_OK ? uv_async_init(loop, &self->wake, on_wake) : 0;
  if (code != 0) {
    stop_watching_finalize(self);
    status = plait_fail(PLAIT_ERR_SYSTEM, "cannot make a wake-up handle: %s", uv_strerror(code));
  }
  if (status != PLAIT_OK) {
    free(self);
    return status;
  }
  uv_timer_init(loop, &self->timer);
  self->wake.data = self->timer.data = self;
  self->comm = comm;
  *carrier = &self->carrier;
  return PLAIT_OK;
}

/* Holds a context's MPI links, and makes progress on them from its control thread. MPI moves
 * data only while it is being called, and offers no descriptor to sleep on. So a timer polls it:
 * often just after an event, and then less and less often. */
#include "mpi/net_plugin.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "mpi/mpi_link.h"

/* The timer never stops while there are links: even with nothing in flight at this end, MPI may
 * have to acknowledge a peer's send. */
enum { FASTEST_TICK_MS = 1, SLOWEST_BUSY_TICK_MS = 4, SLOWEST_TICK_MS = 100 };
#define SHUTDOWN_TIMEOUT (2 * PLAIT_SECOND)
#define SHUTDOWN_POLL_INTERVAL (200 * PLAIT_MICROSECOND)

/* No link has this tag, so probing for it only makes MPI progress. */
enum { UNUSED_TAG = 0 };

typedef struct link_entry {
  plait_mpi_link link;
  uv_poll_t poll; /* watches the TCP link */
  uint64_t comm;  /* the id of plait's communicator */
  struct link_entry *next;
} link_entry;

typedef struct {
  plait_net_plugin net_plugin;
  uv_async_t wake;
  uv_timer_t timer;
  uint64_t last_event_ms;
  /* A driver sets `progress_requested` and then reads `tick_is_slow`. The control thread sets
   * `tick_is_slow` and then reads `progress_requested`. So at least one sees the other's write. */
  _Atomic bool progress_requested, tick_is_slow;
  int finalize_key;

  plait_mutex lock; /* guards the fields below, and is taken before a link's lock */
  MPI_Comm comm;    /* MPI_COMM_NULL after release_mpi */
  link_entry *entries;
  int last_tag, highest_tag;
  bool may_have_stale_messages; /* for an abandoned link, so tags must not be used again */
} mpi_net_plugin;

static mpi_net_plugin *as_mpi(plait_net_plugin *net_plugin) {
  return PLAIT_CONTAINER(net_plugin, mpi_net_plugin, net_plugin);
}

/* ---- Progress ---- */

static void on_entry_closed(uv_handle_t *handle) {
  link_entry *item = PLAIT_CONTAINER(handle, link_entry, poll);
  plait_mpi_link_free(&item->link);
  free(item);
}

static void remove_link(mpi_net_plugin *self, link_entry **position) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  link_entry *item = *position;
  *position = item->next;
  uv_close((uv_handle_t *)&item->poll, on_entry_closed);
}

static void on_timer(uv_timer_t *handle);

static void set_timer(mpi_net_plugin *self, bool had_event, bool busy) {
  uint64_t now = uv_now(self->timer.loop);
  if (had_event) self->last_event_ms = now;
  uint64_t tick = PLAIT_MIN(FASTEST_TICK_MS + (now - self->last_event_ms) / 4,
                            busy ? SLOWEST_BUSY_TICK_MS : SLOWEST_TICK_MS);
  self->tick_is_slow = tick > FASTEST_TICK_MS;
  uv_timer_start(&self->timer, on_timer, self->progress_requested ? FASTEST_TICK_MS : tick, 0);
}

static void progress_links(mpi_net_plugin *self, bool had_event) {
  had_event |= atomic_exchange(&self->progress_requested, false);
  bool busy = false, progressed = false;
  plait_mutex_lock(&self->lock);
  bool needs_timer = self->comm != MPI_COMM_NULL && self->entries;
  if (needs_timer) MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, self->comm, &(int){0}, MPI_STATUS_IGNORE);
  for (link_entry **position = &self->entries, *item; (item = *position);) {
    plait_mpi_link_state state = plait_mpi_link_progress(&item->link, false);
    plait_mpi_text fault;
    if (state.abandoned && plait_mpi_link_take_fault(&item->link, &fault))
      self->net_plugin.failed(self->net_plugin.user, item->comm, item->link.channel.peer,
                              fault.text);
    progressed |= state.progressed;
    busy |= state.busy;
    self->may_have_stale_messages |= state.abandoned;
    if (!state.expects_tcp_message) uv_poll_stop(&item->poll);
    if (state.closed && state.finished)
      remove_link(self, position);
    else
      position = &item->next;
  }
  plait_mutex_unlock(&self->lock);
  if (needs_timer) set_timer(self, had_event || progressed, busy);
  if (progressed && busy) uv_async_send(&self->wake);
}

static void on_timer(uv_timer_t *handle) { progress_links(handle->data, false); }
static void on_wake(uv_async_t *handle) { progress_links(handle->data, true); }

/* libuv merges wake-ups, so one pass over the links serves all the descriptors that are ready. */
static void on_readable(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  plait_mpi_link_read_tcp(&PLAIT_CONTAINER(handle, link_entry, poll)->link);
  uv_async_send(&((mpi_net_plugin *)handle->data)->wake);
}

static void request_progress(void *user, bool urgent) {
  mpi_net_plugin *self = user;
  self->progress_requested = true;
  if (urgent || atomic_exchange(&self->tick_is_slow, false)) uv_async_send(&self->wake);
}

/* ---- Opening a link ---- */

static bool tag_is_in_use(const mpi_net_plugin *self, int peer, int tag) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  for (const link_entry *item = self->entries; item; item = item->next)
    if (item->link.channel.tag == tag && item->link.channel.peer == peer) return true;
  return false;
}

static plait_status choose_tag(mpi_net_plugin *self, plait_mpi_channel *channel) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  for (int tries = 0; tries < self->highest_tag; tries++) {
    if (self->last_tag == self->highest_tag && self->may_have_stale_messages) break;
    channel->tag = self->last_tag = self->last_tag % self->highest_tag + 1;
    if (!tag_is_in_use(self, channel->peer, channel->tag)) return PLAIT_OK;
  }
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "all of MPI's %d tags are used up", self->highest_tag);
}

static plait_status add_link(mpi_net_plugin *self, link_entry *item) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  if (self->comm == MPI_COMM_NULL) return plait_fail(PLAIT_ERR_SYSTEM, PLAIT_MPI_FINALIZED);
  item->link.channel.comm = self->comm;
  plait_status status = choose_tag(self, &item->link.channel);
  if (status == PLAIT_OK) status = plait_mpi_link_open(&item->link);
  if (status != PLAIT_OK) return status;
  int code = uv_poll_init(self->wake.loop, &item->poll, item->link.tcp->descriptor);
  if (code != 0) {
    plait_mpi_link_finalize(&item->link);
    return plait_fail(PLAIT_ERR_SYSTEM, "cannot watch a link: %s", uv_strerror(code));
  }
  PLAIT_ASSERT(item->link.channel.tag != UNUSED_TAG);
  item->poll.data = self;
  uv_poll_start(&item->poll, UV_READABLE, on_readable);
  item->next = self->entries;
  self->entries = item;
  return PLAIT_OK;
}

static plait_status open_link(plait_net_plugin *net_plugin, uint64_t comm, int32_t peer, bool p2p,
                              plait_link *tcp, plait_link **link) {
  mpi_net_plugin *self = as_mpi(net_plugin);
  link_entry *item = malloc(sizeof *item);
  if (!item) {
    tcp->transport->close(tcp);
    return plait_fail_memory("an MPI link");
  }
  *item = (link_entry){.link = {.request_progress = request_progress,
                                .user = self,
                                .p2p = p2p,
                                .tcp = tcp,
                                .channel.peer = peer},
                       .comm = comm};
  plait_mutex_lock(&self->lock);
  plait_status status = add_link(self, item);
  plait_mutex_unlock(&self->lock);
  if (status != PLAIT_OK) {
    on_entry_closed((uv_handle_t *)&item->poll);
    return status;
  }
  /* Under TLS, the handshake's last read may have already taken the peer's OPEN off the socket. */
  plait_mpi_link_read_tcp(&item->link);
  uv_async_send(&self->wake);
  *link = &item->link.link;
  return PLAIT_OK;
}

/* ---- Shutting down ---- */

/* Shuts every link down, and abandons those whose peers do not answer in time. */
static void shut_down_links(mpi_net_plugin *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  struct timespec pause = plait_time_to_timespec(SHUTDOWN_POLL_INTERVAL);
  for (plait_time end = plait_now() + SHUTDOWN_TIMEOUT; plait_now() < end;
       nanosleep(&pause, NULL)) {
    bool finished = true;
    for (link_entry *item = self->entries; item; item = item->next)
      finished &= plait_mpi_link_progress(&item->link, true).finished;
    if (finished) break;
  }
  for (link_entry *item = self->entries; item; item = item->next)
    plait_mpi_link_finalize(&item->link);
}

/* This is the delete callback of an attribute of MPI_COMM_SELF, which MPI_Finalize runs while MPI
 * still works. So the control thread stops calling MPI in time, even if the program never
 * destroys its communicators. */
static int release_mpi(MPI_Comm owner, int key, void *value, void *unused) {
  (void)owner, (void)key, (void)unused;
  mpi_net_plugin *self = value;
  plait_mutex_lock(&self->lock);
  shut_down_links(self);
  MPI_Comm comm = self->comm;
  self->comm = MPI_COMM_NULL;
  plait_mutex_unlock(&self->lock);
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  return MPI_SUCCESS;
}

/* Deleting the attribute calls release_mpi. */
static void stop_watching_finalize(mpi_net_plugin *self) {
  MPI_Comm_delete_attr(MPI_COMM_SELF, self->finalize_key);
  MPI_Comm_free_keyval(&self->finalize_key);
}

static void stop(plait_net_plugin *net_plugin) {
  mpi_net_plugin *self = as_mpi(net_plugin);
  plait_mutex_lock(&self->lock);
  shut_down_links(self);
  while (self->entries) remove_link(self, &self->entries);
  plait_mutex_unlock(&self->lock);
  uv_close((uv_handle_t *)&self->wake, NULL);
  uv_close((uv_handle_t *)&self->timer, NULL);
}

static void free_net_plugin(plait_net_plugin *net_plugin) {
  mpi_net_plugin *self = as_mpi(net_plugin);
  PLAIT_ASSERT(!self->entries);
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

static plait_status watch_finalize(mpi_net_plugin *self) {
  plait_status status = plait_mpi_check(
      "MPI_Comm_create_keyval",
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release_mpi, &self->finalize_key, NULL));
  if (status != PLAIT_OK) return status;
  status = plait_mpi_check("MPI_Comm_set_attr",
                           MPI_Comm_set_attr(MPI_COMM_SELF, self->finalize_key, self));
  if (status != PLAIT_OK) MPI_Comm_free_keyval(&self->finalize_key);
  return status;
}

plait_status plait_mpi_net_plugin_open(MPI_Comm comm, uv_loop_t *loop,
                                       plait_net_plugin **net_plugin) {
  plait_status status = check_threads();
  if (status != PLAIT_OK) return status;
  mpi_net_plugin *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the MPI transport");
  *self = (mpi_net_plugin){
      .net_plugin = {.open_link = open_link, .stop = stop, .free = free_net_plugin},
      .lock = PLAIT_MUTEX_INITIALIZER,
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
  *net_plugin = &self->net_plugin;
  return PLAIT_OK;
}

/* The two ends of a probe. The rate is taken after a warm-up, which lets TCP's window grow and uses
 * up the burst that a traffic shaper allows. */
#include "net/rail_probe.h"

#include <stdlib.h>

#include "os/tcp_counters.h"

/* The warm-up ends after either of its limits, and so does the measurement. */
#define WARM_UP_TIME (10 * PLAIT_MILLISECOND)
#define MEASURED_TIME (30 * PLAIT_MILLISECOND)
enum { WARM_UP_BYTES = 2 << 20, MEASURED_BYTES = 6 << 20 };
/* The warm-up is repeated until something has arrived, which takes long on a distant or congested
 * path. Another path may carry the handshake and drop every full segment, as where MTUs differ. */
enum { MOST_WARM_UPS = 1000 };

/* About how far off the kernel's count of time may be. */
#define TICK (4 * PLAIT_MILLISECOND)

/* A turn moves at most this much, so that the probes of a host's rails run side by side. */
enum { BLOCK = 64 * 1024, BLOCKS_IN_A_TURN = 4 };

struct plait_rail_probe {
  LIST_ENTRY(plait_rail_probe) list;
  plait_stream stream;
  plait_watch *socket, *timer;
  plait_rail_probe_finished finished;
  void *user;
  bool is_warm;
  int warm_ups;
  size_t sent;
  /* When the warm-up or the measurement began, and what had been done by then. */
  plait_time start_time, start_busy_time;
  size_t start_bytes;
};

/* A reset discards the zeros that are still queued, which would keep a slow rail busy. */
static void close_at_once(plait_stream *stream) {
  (void)setsockopt(stream->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
  plait_stream_close(stream);
}

static void stop(plait_rail_probe *self) {
  LIST_REMOVE(self, list);
  plait_watch_close(self->socket);
  plait_watch_close(self->timer);
  close_at_once(&self->stream);
  free(self);
}

static void finish(plait_rail_probe *self, double rate) {
  const plait_rail_probe ended = *self;
  stop(self);
  ended.finished(ended.user, rate);
}

/* 0 if the kernel does not say. */
static plait_time busy_time(const plait_rail_probe *self) {
  plait_os_tcp_counters counters = {0};
  (void)plait_os_tcp_read_counters(self->stream.descriptor, &counters);
  return (plait_time)counters.busy_microseconds * PLAIT_MICROSECOND;
}

/* The network is idle while either end waits for a processor, and the kernel leaves that out. */
static double seconds_of_phase(const plait_rail_probe *self) {
  plait_time time = plait_now() - self->start_time, busy = busy_time(self);
  if (busy > 0) time = PLAIT_MIN(time, busy - self->start_busy_time + TICK);
  return plait_time_to_seconds(PLAIT_MAX(time, 1));
}

static void begin_phase(plait_rail_probe *self, size_t delivered) {
  self->start_time = plait_now();
  self->start_busy_time = busy_time(self);
  self->start_bytes = delivered;
  plait_watch_set_time(self->timer,
                       self->start_time + (self->is_warm ? MEASURED_TIME : WARM_UP_TIME));
}

static void end_phase(plait_rail_probe *self, size_t delivered) {
  if (self->is_warm) {
    finish(self, PLAIT_MAX((double)delivered - (double)self->start_bytes, PLAIT_KIB) /
                     seconds_of_phase(self));
    return;
  }
  self->is_warm = delivered > 0;
  if (self->is_warm || ++self->warm_ups < MOST_WARM_UPS)
    begin_phase(self, delivered);
  else
    finish(self, 0);
}

static size_t delivered_bytes(const plait_rail_probe *self) {
  return self->sent - PLAIT_MIN(plait_os_tcp_backlog(self->stream.descriptor), self->sent);
}

static void on_timer(void *user) { end_phase(user, delivered_bytes(user)); }

static void on_writable(void *user) {
  static char zeros[BLOCK];
  plait_rail_probe *self = user;
  ssize_t sent = 1;
  for (size_t end = self->sent + (size_t)BLOCKS_IN_A_TURN * BLOCK; sent > 0 && self->sent < end;) {
    sent = plait_stream_send(&self->stream, &(struct iovec){zeros, sizeof zeros}, 1);
    self->sent += (size_t)PLAIT_MAX(sent, 0);
  }
  size_t delivered = delivered_bytes(self);
  if (sent < 0)
    finish(self, 0);
  else if (delivered >= self->start_bytes + (self->is_warm ? MEASURED_BYTES : WARM_UP_BYTES))
    end_phase(self, delivered);
}

static void on_readable(void *user) {
  plait_rail_probe *self = user;
  char unwanted[BLOCK];
  ssize_t received = 1;
  for (int i = 0; i < BLOCKS_IN_A_TURN && received > 0; i++)
    received =
        plait_plain_receive(self->stream.descriptor, &(struct iovec){unwanted, sizeof unwanted}, 1);
  if (received < 0) stop(self);
}

bool plait_rail_probe_start(plait_rail_probe_list *list, plait_poller *poller, plait_stream stream,
                            plait_rail_probe_finished finished, void *user) {
  plait_rail_probe *self = malloc(sizeof *self);
  if (!self) {
    plait_stream_close(&stream);
    return false;
  }
  *self = (plait_rail_probe){.stream = stream, .finished = finished, .user = user};
  LIST_INSERT_HEAD(list, self, list);
  self->socket =
      plait_watch_socket(poller, stream.descriptor, finished ? on_writable : on_readable, self);
  self->timer = plait_watch_timer(poller, on_timer, self);
  if (!self->socket || !self->timer) {
    stop(self);
    return false;
  }
  plait_watch_set_events(self->socket, finished ? POLLOUT : POLLIN);
  if (finished) begin_phase(self, 0);
  return true;
}

void plait_rail_probe_stop_all(plait_rail_probe_list *list) {
  for (plait_rail_probe *one = LIST_FIRST(list), *next; one; one = next) {
    next = LIST_NEXT(one, list);
    stop(one);
  }
}

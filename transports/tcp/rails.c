/* Adopts rails, measures them, and waits for several at once. */
#include "tcp/rails.h"

#include <string.h>

#include "base/descriptor.h"
#include "os/poll.h"
#include "socket/address.h"

/* While long messages follow each other, the kernel's counters are read this often. */
#define COUNTER_INTERVAL (2 * PLAIT_MILLISECOND)
/* While some rails are awaited, what comes on the others is acknowledged this often. */
#define ACKNOWLEDGEMENT_INTERVAL (100 * PLAIT_MICROSECOND)
/* Once a rail has been busy this long, its bytes so far show its rate and not a shaper's burst. */
#define TELLING_BUSY_TIME (100 * PLAIT_MILLISECOND)

void plait_rails_init(plait_rails *rails, plait_stream first) {
  *rails = (plait_rails){
      .streams = {first}, .offered = 1, .seen = 1, .adopted = 1, .written = 1, .poll_set = -1};
}

void plait_rails_close(plait_rails *rails) {
  plait_close(rails->poll_set);
  PLAIT_FOR_EACH_RAIL (rail, rails->offered) plait_stream_close(&rails->streams[rail]);
}

/* ---- New rails ---- */

static int interface_of(const plait_stream *stream) {
  plait_address peer = plait_address_of_peer(stream->descriptor), source;
  return peer.port ? plait_address_route(&peer, &source) : -1;
}

bool plait_rails_offer(plait_rails *rails, plait_stream stream,
                       plait_rail_description description) {
  unsigned number = description.number;
  if (number >= PLAIT_MAX_RAILS || rails->offered >> number & 1) return false;
  int interface = interface_of(&stream);
  PLAIT_FOR_EACH_RAIL (rail, rails->offered)
    if (interface >= 0 && interface == interface_of(&rails->streams[rail])) return false;
  rails->streams[number] = stream;
  rails->descriptions[number] = description;
  rails->offered |= 1U << number;
  return true;
}

void plait_rails_adopt_offered(plait_rails *rails) {
  unsigned offered = rails->offered;
  PLAIT_FOR_EACH_RAIL (rail, offered & ~rails->seen) {
    plait_stream *stream = &rails->streams[rail];
    if (plait_stream_send(stream, &(struct iovec){"+", 1}, 1) == 1) {
      rails->adopted |= 1U << rail;
      rails->unheard |= 1U << rail;
    } else {
      (void)shutdown(stream->descriptor, SHUT_RDWR); /* so that the peer stops expecting one */
    }
  }
  rails->seen = offered;
}

static void start_estimating(plait_rails *rails, unsigned rail, uint32_t kilobytes_a_second) {
  plait_os_tcp_counters *counters = &rails->counters[rail];
  (void)plait_os_tcp_read_counters(rails->streams[rail].descriptor, counters);
  double rate = 1e3 * PLAIT_MAX(kilobytes_a_second, 1);
  rails->shares.of[rail] =
      (plait_rail_estimate){.rate = rate,
                            .probed_rate = rate,
                            .latency = 0.5e-6 * counters->least_round_trip_microseconds};
  /* Rail 0's probe had to share the network with the link's own messages. */
  plait_time busy = (plait_time)counters->busy_microseconds * PLAIT_MICROSECOND;
  if (busy >= TELLING_BUSY_TIME)
    rails->shares.of[rail].rate =
        PLAIT_MAX(rate, (double)counters->acknowledged_bytes / plait_time_to_seconds(busy));
  rails->shares.rails |= 1U << rail;
}

int plait_rails_hear(plait_rails *rails, unsigned set) {
  int heard = 0;
  PLAIT_FOR_EACH_RAIL (rail, set & rails->unheard) {
    char greeting;
    ssize_t received =
        plait_stream_receive(&rails->streams[rail], &(struct iovec){&greeting, 1}, 1);
    if (received != 0) rails->unheard &= ~(1U << rail);
    if (received <= 0) continue;
    if (!rails->shares.rails) start_estimating(rails, 0, rails->descriptions[rail].rate_of_rail_0);
    start_estimating(rails, rail, rails->descriptions[rail].rate);
    rails->best = plait_shares_best(&rails->shares, rails->best);
    heard++;
  }
  return heard;
}

/* ---- Measuring ---- */

/* A rail that has ended gets no more parts. If it has lost one, the peer finds that out in waiting
 * for it. */
static void read_counters(plait_rails *rails, plait_time now) {
  rails->counters_time = now;
  PLAIT_FOR_EACH_RAIL (rail, rails->shares.rails) {
    plait_os_tcp_counters before = rails->counters[rail], *after = &rails->counters[rail];
    if (!plait_os_tcp_read_counters(rails->streams[rail].descriptor, after)) continue;
    if (after->has_ended && rail != rails->best) rails->shares.rails &= ~(1U << rail);
    plait_rail_estimate *estimate = &rails->shares.of[rail];
    estimate->latency = 0.5e-6 * after->least_round_trip_microseconds;
    if (!rails->is_measuring) continue;
    estimate->bytes += (double)(after->acknowledged_bytes - before.acknowledged_bytes);
    estimate->busy += 1e-6 * (double)(int64_t)(after->busy_microseconds - before.busy_microseconds);
  }
  plait_shares_update(&rails->shares, now);
  rails->best = plait_shares_best(&rails->shares, rails->best);
}

static size_t read_backlogs(const plait_rails *rails, size_t backlogs[PLAIT_MAX_RAILS]) {
  size_t total = 0;
  PLAIT_FOR_EACH_RAIL (rail, plait_shares_in_use(&rails->shares))
    total += backlogs[rail] = plait_os_tcp_backlog(rails->streams[rail].descriptor);
  return total;
}

/* A short message keeps its rail busy until it is acknowledged, which may take until the peer next
 * sends. That says nothing of the rail's rate, so a run of them is left out of the measurement,
 * unless it follows long ones that are still on their way. */
void plait_rails_divide(plait_rails *rails, size_t bytes, size_t parts[PLAIT_MAX_RAILS]) {
  bool is_long = bytes >= PLAIT_SHORTEST_STRIPED, was_long = rails->last_was_long;
  memset(parts, 0, PLAIT_MAX_RAILS * sizeof *parts);
  if (!rails->shares.rails || !(is_long || was_long)) return;
  plait_time now = plait_now();
  if (is_long != was_long || now - rails->counters_time >= COUNTER_INTERVAL)
    read_counters(rails, now);
  size_t backlogs[PLAIT_MAX_RAILS];
  rails->is_measuring = read_backlogs(rails, backlogs) >= PLAIT_SHORTEST_STRIPED || is_long;
  rails->last_was_long = is_long;
  if (is_long) plait_shares_divide(&rails->shares, backlogs, bytes, parts);
}

void plait_rails_acknowledge(plait_rails *rails, unsigned finished, unsigned awaited) {
  plait_time now = plait_now();
  if (awaited && now - rails->acknowledgement_time >= ACKNOWLEDGEMENT_INTERVAL) {
    rails->acknowledgement_time = now;
    finished = rails->adopted & ~awaited;
  }
  PLAIT_FOR_EACH_RAIL (rail, finished) plait_os_tcp_acknowledge(rails->streams[rail].descriptor);
}

/* ---- Waiting ---- */

struct pollfd plait_rails_arm(plait_rails *rails, const short events[PLAIT_MAX_RAILS]) {
  struct pollfd only = {.fd = -1};
  int count = 0;
  PLAIT_FOR_EACH_RAIL (rail, rails->adopted) {
    if (!events[rail]) continue;
    only = (struct pollfd){.fd = rails->streams[rail].descriptor, .events = events[rail]};
    count++;
  }
  if (count <= 1) return only;
  if (rails->poll_set < 0) rails->poll_set = plait_os_poll_set_create();
  PLAIT_FOR_EACH_RAIL (rail, rails->adopted) {
    if (rails->poll_set < 0 ||
        !plait_os_poll_set_change(rails->poll_set, rails->streams[rail].descriptor,
                                  rails->poll_set_events[rail], events[rail]))
      return (struct pollfd){.fd = -1};
    rails->poll_set_events[rail] = events[rail];
  }
  return (struct pollfd){.fd = rails->poll_set, .events = POLLIN};
}

bool plait_rails_delivered(plait_rails *rails) {
  bool delivered = true;
  PLAIT_FOR_EACH_RAIL (rail, rails->written)
    delivered &= plait_stream_delivered(&rails->streams[rail]);
  return delivered;
}

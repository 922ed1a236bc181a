/* The connections of a TCP link. Each is a rail, and goes through an interface of its own. Rail 0
 * is the one that the link was opened with, and most links have no other.
 *
 * The control thread offers further rails at any time. The link's user adopts one by writing a
 * greeting of one byte to it, and sends on it only once it has read the peer's. So no data is sent
 * on a connection that either end may still drop. */
#ifndef PLAIT_TCP_RAILS_H
#define PLAIT_TCP_RAILS_H

#include <poll.h>
#include <stdatomic.h>

#include "os/tcp_counters.h"
#include "socket/stream.h"
#include "tcp/shares.h"

/* Shorter messages go whole on one rail. */
enum { PLAIT_SHORTEST_STRIPED = 32 * 1024 };

/* What the rank that dials a further rail tells the other. */
typedef struct {
  uint32_t number;
  uint32_t rate, rate_of_rail_0; /* as probed, in kB/s */
} plait_rail_description;

/* The sets of rails are masks. */
typedef struct {
  /* The control thread fills in a rail's, and then adds the rail to `offered`. */
  plait_stream streams[PLAIT_MAX_RAILS];
  plait_rail_description descriptions[PLAIT_MAX_RAILS];
  _Atomic unsigned offered;

  /* The rest is the user's. */
  unsigned seen;       /* of those offered */
  unsigned adopted;    /* the peer may send on them */
  unsigned unheard;    /* adopted, and the peer's greeting is still to come */
  unsigned written;    /* data has been sent on them */
  unsigned best;       /* the number of the rail for short messages */
  plait_shares shares; /* of the rails that may be sent on */

  plait_os_tcp_counters counters[PLAIT_MAX_RAILS];
  plait_time counters_time, acknowledgement_time;
  bool last_was_long; /* of the messages sent */
  bool is_measuring;  /* what the counters gain is due to long messages */

  int poll_set; /* -1 until there is more than one rail to wait for */
  short poll_set_events[PLAIT_MAX_RAILS];
} plait_rails;

/* Takes the stream. */
void plait_rails_init(plait_rails *rails, plait_stream first);
void plait_rails_close(plait_rails *rails);

/* For the control thread. It takes the stream, unless the number is not free or another rail
 * leaves this host by the same interface. */
bool plait_rails_offer(plait_rails *rails, plait_stream stream, plait_rail_description description);

void plait_rails_adopt_offered(plait_rails *rails);
/* Whether the link has more than one rail, after adopting those that are on offer. */
static inline bool plait_rails_are_several(plait_rails *rails) {
  if (atomic_load_explicit(&rails->offered, memory_order_relaxed) != rails->seen)
    plait_rails_adopt_offered(rails);
  return rails->adopted > 1;
}

/* Reads the greetings that have come on these rails, and returns how many. */
int plait_rails_hear(plait_rails *rails, unsigned set);

/* Before each message on a link with several rails: gives each rail's part of the data, which may
 * leave some or all of it over, and updates `best`. */
void plait_rails_divide(plait_rails *rails, size_t bytes, size_t parts[PLAIT_MAX_RAILS]);

/* For the receiver of a long message, which has just read the last of some rails' parts, and waits
 * for others. The kernel may delay the acknowledgement of a part's end, and of data that has not
 * been read. The sender would take that for slowness, just of the rails that are ahead. */
void plait_rails_acknowledge(plait_rails *rails, unsigned finished, unsigned awaited);

/* What to poll in order to wait for these events of each rail. Its descriptor is -1 if this process
 * lacks the means. */
struct pollfd plait_rails_arm(plait_rails *rails, const short events[PLAIT_MAX_RAILS]);

/* As plait_stream_delivered, for them all. */
bool plait_rails_delivered(plait_rails *rails);

#endif

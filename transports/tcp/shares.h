/* Estimates the speeds of a link's rails in one direction, and divides messages among them so that
 * all parts arrive together. It does no I/O. A set of rails is a mask, with a bit for each. */
#ifndef PLAIT_TCP_SHARES_H
#define PLAIT_TCP_SHARES_H

#include "base/clock.h"
#include "base/common.h"

enum { PLAIT_MAX_RAILS = 8 };

#define PLAIT_FOR_EACH_RAIL(rail, set)                                               \
  for (unsigned left_ = (set), rail; left_ && ((rail) = __builtin_ctz(left_), true); \
       left_ &= left_ - 1)

typedef struct {
  double rate, probed_rate; /* bytes a second */
  double latency;           /* seconds, one way */
  /* Since the rates were last updated: what it has delivered, and the seconds that this took. */
  double bytes, busy;
  /* While it is too slow to use: when it is next tried, or 0. */
  plait_time next_trial;
  int trials; /* that have failed in a row */
  double bytes_since_trial;
} plait_rail_estimate;

/* Its user sets a rail's rates and latency before adding it to `rails`. It adds what it measures to
 * `bytes` and `busy`. */
typedef struct {
  unsigned rails;
  plait_rail_estimate of[PLAIT_MAX_RAILS];
} plait_shares;

/* Updates the rates, once enough has been measured. */
void plait_shares_update(plait_shares *shares, plait_time now);

/* The rails that are fast enough to be given parts. */
unsigned plait_shares_in_use(const plait_shares *shares);

/* Divides a message, given the bytes that each rail in use has yet to deliver. The parts are
 * rounded down, and so may add up to a little less. */
void plait_shares_divide(const plait_shares *shares, const size_t backlogs[PLAIT_MAX_RAILS],
                         size_t bytes, size_t parts[PLAIT_MAX_RAILS]);

/* The rail for short messages. That stays `present` unless another is clearly better. */
unsigned plait_shares_best(const plait_shares *shares, unsigned present);

#endif

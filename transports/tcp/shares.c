/* A message waits for its last part. So too large a share for a slow rail costs far more than too
 * small a one, and every rule here errs towards the fast rail. */
#include "tcp/shares.h"

#include <string.h>

/* In seconds for which the busiest rail was busy: how much is measured before an update, which must
 * be some of the kernel's ticks, and how long the estimates remember. */
static const double shortest_measurement = 0.02, memory = 0.08;

/* A rail that is slower than the fastest by more than this gains less than its jitter costs. */
enum { MOST_SLOWDOWN = 24 };
static const double least_relative_rate = 1.0 / MOST_SLOWDOWN;
/* The rate that a rail is taken to have when it is tried again. */
static const double trial_relative_rate = 1.25 / MOST_SLOWDOWN;
/* The slower a rail is, the more of this fraction of its rate is left unused, as a margin. */
static const double margin = 0.2;

enum {
  LEAST_PART = 4 * 1024,     /* a shorter one is not worth its system calls */
  SHORT_MESSAGE = 16 * 1024, /* by which the rails are compared for short messages */
  TRIAL_BYTES = 64 * 1024,   /* about what a rail carries before it is found to be slow again */
  MOST_DOUBLINGS = 5,        /* of the pause between trials */
};

static double fastest_rate(const plait_shares *shares) {
  double rate = 0;
  PLAIT_FOR_EACH_RAIL (rail, shares->rails) rate = PLAIT_MAX(rate, shares->of[rail].rate);
  return rate;
}

/* From 0 for a slow rail to 1 for one with half the fastest rate or more. The rules that hold a
 * slow rail back would lower its rate further and further, so a rail that was fast in its probe is
 * never treated as slow. */
static double relative_speed(const plait_shares *shares, unsigned rail) {
  double fastest_probed = 0;
  PLAIT_FOR_EACH_RAIL (other, shares->rails)
    fastest_probed = PLAIT_MAX(fastest_probed, shares->of[other].probed_rate);
  double speed = PLAIT_MAX(shares->of[rail].rate / fastest_rate(shares),
                           shares->of[rail].probed_rate / fastest_probed);
  return PLAIT_MIN(2 * speed, 1);
}

/* It averages the time for a byte, and not the rate, so a measurement of no tick at all does no
 * harm. A slow rail's estimate falls at once and rises slowly, since a shaper's burst makes it look
 * fast. A fast rail's does the opposite, since a peer that is late makes it look slow. */
static void update_rate(plait_rail_estimate *rail, double speed, double longest_busy) {
  if (rail->bytes < LEAST_PART && rail->busy < longest_busy / 2) return;
  double slowdown =
      PLAIT_MIN(rail->rate * rail->busy / PLAIT_MAX(rail->bytes, LEAST_PART), 2 / (speed * speed));
  double remembered = slowdown > 1 ? memory : memory / (0.4 + 1.6 * speed * speed);
  double weight = longest_busy / (longest_busy + remembered);
  rail->rate = PLAIT_MIN(rail->rate / (1 - weight + weight * slowdown), 1e12);
}

/* A rail that carries nothing is not measured, and it may have been slow only for a while. So it
 * gets a small share now and then, rarely enough to cost about 1% of the time if it is still slow.
 */
static void try_again_when_due(plait_rail_estimate *rail, double fastest, plait_time now) {
  if (rail->rate >= least_relative_rate * fastest) {
    rail->next_trial = 0;
    if (rail->bytes_since_trial >= 100 * TRIAL_BYTES) rail->trials = 0;
  } else if (!rail->next_trial) {
    double pause =
        PLAIT_MIN(PLAIT_MAX(100 * TRIAL_BYTES / rail->rate, 0.5), 8) * (1 << rail->trials);
    rail->next_trial = now + plait_time_from_seconds(pause);
  } else if (now >= rail->next_trial) {
    rail->rate = trial_relative_rate * fastest;
    rail->bytes_since_trial = 0;
    rail->trials = PLAIT_MIN(rail->trials + 1, MOST_DOUBLINGS);
    rail->next_trial = 0;
  }
}

void plait_shares_update(plait_shares *shares, plait_time now) {
  double longest_busy = 0;
  PLAIT_FOR_EACH_RAIL (rail, shares->rails)
    longest_busy = PLAIT_MAX(longest_busy, shares->of[rail].busy);
  if (longest_busy < shortest_measurement) return;
  double speeds[PLAIT_MAX_RAILS];
  PLAIT_FOR_EACH_RAIL (rail, shares->rails) speeds[rail] = relative_speed(shares, rail);
  double trial_rate = trial_relative_rate * fastest_rate(shares);
  PLAIT_FOR_EACH_RAIL (rail, shares->rails) {
    plait_rail_estimate *estimate = &shares->of[rail];
    /* One delayed acknowledgement makes a rail look stalled. So a rail that was doing well is not
     * given up at once, but put on trial. */
    double least_rate = estimate->rate >= 1.2 * trial_rate ? trial_rate : 0;
    update_rate(estimate, speeds[rail], longest_busy);
    estimate->rate = PLAIT_MAX(estimate->rate, least_rate);
    estimate->bytes_since_trial += estimate->bytes;
    estimate->bytes = estimate->busy = 0;
  }
  double fastest = fastest_rate(shares);
  PLAIT_FOR_EACH_RAIL (rail, shares->rails) try_again_when_due(&shares->of[rail], fastest, now);
}

unsigned plait_shares_in_use(const plait_shares *shares) {
  double least = least_relative_rate * fastest_rate(shares);
  unsigned in_use = 0;
  PLAIT_FOR_EACH_RAIL (rail, shares->rails)
    in_use |= (unsigned)(shares->of[rail].rate >= least) << rail;
  return in_use;
}

/* Finds the time at which all rails would finish, and leaves out the rail with the shortest part
 * for as long as that is too short, or negative. */
void plait_shares_divide(const plait_shares *shares, const size_t backlogs[PLAIT_MAX_RAILS],
                         size_t bytes, size_t parts[PLAIT_MAX_RAILS]) {
  double rates[PLAIT_MAX_RAILS], ahead[PLAIT_MAX_RAILS];
  unsigned chosen = plait_shares_in_use(shares);
  PLAIT_FOR_EACH_RAIL (rail, chosen) {
    const plait_rail_estimate *estimate = &shares->of[rail];
    rates[rail] = estimate->rate * (1 - margin * (1 - relative_speed(shares, rail)));
    ahead[rail] = (double)backlogs[rail] + estimate->latency * rates[rail];
  }
  while (chosen) {
    double total_bytes = (double)bytes, total_rate = 0, shortest = LEAST_PART;
    PLAIT_FOR_EACH_RAIL (rail, chosen) total_bytes += ahead[rail], total_rate += rates[rail];
    unsigned left_out = 0;
    memset(parts, 0, PLAIT_MAX_RAILS * sizeof *parts);
    PLAIT_FOR_EACH_RAIL (rail, chosen) {
      double part = total_bytes / total_rate * rates[rail] - ahead[rail];
      if (part < shortest) shortest = part, left_out = 1U << rail;
      if (part > 0) parts[rail] = (size_t)part;
    }
    if (!left_out || left_out == chosen) return;
    chosen &= ~left_out;
  }
}

static double time_of_short_message(const plait_rail_estimate *rail) {
  return rail->latency + SHORT_MESSAGE / rail->rate;
}

unsigned plait_shares_best(const plait_shares *shares, unsigned present) {
  unsigned best = present;
  double least_time = time_of_short_message(&shares->of[present]) / 2;
  PLAIT_FOR_EACH_RAIL (rail, shares->rails) {
    double time = time_of_short_message(&shares->of[rail]);
    if (time < least_time) least_time = time, best = rail;
  }
  return best;
}

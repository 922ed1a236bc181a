/* How a link divides messages among its rails, on rails that are only simulated. */
#include <criterion/criterion.h>

#include "tcp/shares.h"

TestSuite(shares, .timeout = 60);

enum { MESSAGE = 512 * 1024 };

static plait_shares two_rails(double first, double second) {
  return (plait_shares){
      .rails = 3,
      .of = {{.rate = first, .probed_rate = first}, {.rate = second, .probed_rate = second}}};
}

static double first_share(const plait_shares *shares, size_t first_backlog) {
  size_t parts[PLAIT_MAX_RAILS];
  plait_shares_divide(shares, (size_t[PLAIT_MAX_RAILS]){first_backlog}, MESSAGE, parts);
  cr_assert(parts[0] + parts[1] <= MESSAGE && parts[0] + parts[1] >= MESSAGE - 2);
  return (double)parts[0] / MESSAGE;
}

/* Sends one message after another for that long, on rails of these true rates. Gives the bytes a
 * second. */
static double simulate(plait_shares *shares, double first, double second, double *now,
                       double seconds) {
  double start = *now, bytes = 0;
  for (; *now < start + seconds; bytes += MESSAGE) {
    double share = first_share(shares, 0), longest = 0;
    const double parts[] = {share * MESSAGE, (1 - share) * MESSAGE}, rates[] = {first, second};
    for (int rail = 0; rail < 2; rail++) {
      shares->of[rail].bytes += parts[rail];
      shares->of[rail].busy += parts[rail] / rates[rail];
      longest = PLAIT_MAX(longest, parts[rail] / rates[rail]);
    }
    *now += longest;
    plait_shares_update(shares, plait_time_from_seconds(*now));
  }
  return bytes / (*now - start);
}

Test(shares, a_backlog_or_a_long_latency_takes_from_a_rails_part) {
  plait_shares shares = two_rails(1e8, 1e8);
  cr_assert_float_eq(first_share(&shares, 0), 0.5, 1e-3);
  cr_assert_float_eq(first_share(&shares, MESSAGE / 2), 0.25, 1e-3);
  cr_assert_eq(first_share(&shares, 2 * MESSAGE), 0);
  shares.of[0].latency = 0.01;
  cr_assert_eq(first_share(&shares, 0), 0);
  cr_assert_eq(plait_shares_best(&shares, 0), 1);
}

Test(shares, short_messages_move_only_to_a_clearly_better_rail) {
  plait_shares shares = two_rails(1e8, 1.5e8);
  cr_assert_eq(plait_shares_best(&shares, 0), 0);
  shares = two_rails(1e8, 1e9);
  cr_assert_eq(plait_shares_best(&shares, 0), 1);
}

Test(shares, false_estimates_are_put_right_and_a_slow_rail_costs_next_to_nothing) {
  const double fast = 1.25e8, ratios[] = {1, 2, 10, 15, 20, 100, 1000};
  for (size_t i = 0; i < PLAIT_LENGTH(ratios); i++) {
    for (int wrong = 0; wrong < 3; wrong++) {
      double slow = fast / ratios[i], now = 1;
      plait_shares shares =
          two_rails(wrong == 1 ? fast / 100 : fast, wrong == 2 ? fast / 100 : fast);
      simulate(&shares, slow, fast, &now, 30);
      double speed = simulate(&shares, slow, fast, &now, 60);
      cr_assert_geq(speed, ratios[i] <= 10 ? fast + 0.8 * slow : 0.98 * fast,
                    "%g times the fast rail's speed at %g to 1", speed / fast, ratios[i]);
    }
  }
}

/* Both rails then wait for acknowledgements, for far longer than their parts take. */
Test(shares, a_peer_that_is_always_late_leaves_equal_rails_equal) {
  plait_shares shares = two_rails(1e9, 0.7e9);
  for (int i = 0; i < 1000; i++) {
    double share = first_share(&shares, 0);
    for (int rail = 0; rail < 2; rail++) {
      shares.of[rail].bytes = (rail ? 1 - share : share) * MESSAGE;
      shares.of[rail].busy = 0.02 + shares.of[rail].bytes / 1e9;
    }
    plait_shares_update(&shares, i * PLAIT_SECOND);
  }
  cr_assert_float_eq(first_share(&shares, 0), 0.5, 0.1);
}

/* The first rail waits 40 ms for an acknowledgement. */
static void stall(plait_shares *shares, double *now) {
  shares->of[0].bytes = 0;
  shares->of[0].busy = 0.04;
  *now += 0.04;
  plait_shares_update(shares, plait_time_from_seconds(*now));
}

Test(shares, one_stall_leaves_a_slow_rail_in_use_and_earlier_ones_are_forgotten) {
  const double slow = 1.25e8, fast = 1.25e9;
  plait_shares shares = two_rails(slow, fast);
  double now = 1;
  for (int round = 0; round < 8; round++) {
    simulate(&shares, slow, fast, &now, 10);
    cr_assert_eq(plait_shares_in_use(&shares), 3, "round %d", round);
    stall(&shares, &now);
    cr_assert_eq(plait_shares_in_use(&shares), 3, "round %d", round);
    stall(&shares, &now);
    cr_assert_eq(plait_shares_in_use(&shares), 2, "round %d", round);
  }
}

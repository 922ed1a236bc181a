/* The choice between ordinary and streaming stores, on made-up processors. */
#include <criterion/criterion.h>

#include "base/copy_mode.h"

enum { BYTES = 128 * 1024, PHASES = 4 * PLAIT_PHASES_PER_TRIAL };

/* Gives the share of the copies that streamed. Every fifth copy is held up by something else. */
static double run(plait_copy_mode *mode, plait_time ordinary, plait_time streaming) {
  int streamed = 0;
  for (int i = 0; i < PHASES * PLAIT_COPIES_PER_PHASE; i++) {
    bool streams = plait_copy_mode_streams(mode);
    plait_time delay = i % 5 == 0 && streams == (streaming < ordinary) ? PLAIT_MILLISECOND : 0;
    plait_copy_mode_record(mode, BYTES, (streams ? streaming : ordinary) + delay);
    streamed += streams;
  }
  return (double)streamed / (PHASES * PLAIT_COPIES_PER_PHASE);
}

Test(copy_mode, streams_only_where_that_is_faster) {
  cr_assert_gt(run(&(plait_copy_mode){0}, 11000, 10000), 0.95);
  cr_assert_lt(run(&(plait_copy_mode){0}, 10000, 11000), 0.05);
}

Test(copy_mode, notices_that_the_other_kind_has_become_faster) {
  plait_copy_mode mode = {0};
  cr_assert_lt(run(&mode, 10000, 20000), 0.05);
  cr_assert_gt(run(&mode, 10000, 5000), 0.7);
  cr_assert_lt(run(&mode, 2000, 5000), 0.3);
}

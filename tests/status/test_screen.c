/* 1,000 ranks fit a screen, whatever they do. The records are made here, as a process would. */
#include <stdio.h>

#include "status/fixture.h"
#include "status/print.h"

TestSuite(screen, .timeout = 300);

enum { SIZE = 1000, KEY = 77 };

static void ignore_request(process *from, uint64_t comm) { (void)from, (void)comm; }

static void feed(snapshot *found, uint32_t kind, const void *payload, uint32_t size) {
  process *from = found->processes;
  plait_record_header header = {kind, size, KEY};
  memcpy(mempcpy(from->input, &header, sizeof header), payload, size);
  from->received = sizeof header + size;
  cr_assert(snapshot_read_records(found, from, 0, ignore_request));
}

static const char *screen_of(void (*fill_in)(plait_survey_answer *answer)) {
  snapshot found = {0};
  snapshot_add_socket(&found, PLAIT_SURVEY_SOCKET_PREFIX "1-0");
  found.processes->is_selected = true;
  feed(&found, PLAIT_RECORD_COMM, &(plait_comm_record){.size = SIZE}, sizeof(plait_comm_record));
  for (int32_t rank = 0; rank < SIZE; rank++) {
    plait_member_record member = {(uint64_t)rank / 8, rank, rank + 1, 0, "node"};
    plait_survey_answer answer = {.rank = rank};
    fill_in(&answer);
    feed(&found, PLAIT_RECORD_MEMBER, &member, sizeof member);
    feed(&found, PLAIT_RECORD_ANSWER, &answer, sizeof answer);
  }
  diagnose(&found);
  static char text[1 << 20];
  FILE *out = fmemopen(text, sizeof text, "w");
  print_text(out, &found, false);
  fclose(out);
  snapshot_free(&found);
  cr_expect(count_lines(text) <= 24 && !matches(text, "^.{200}"), "%s", text);
  return text;
}

static plait_activity stalled_in(const char *call, int number) {
  plait_activity activity = {
      .comm = KEY, .duration = PLAIT_SECOND, .idle = PLAIT_SECOND, .blocks = true};
  snprintf(activity.call.text, sizeof activity.call.text, "%s%d", call, number);
  return activity;
}

static void every_third_is_behind(plait_survey_answer *answer) {
  answer->entered = answer->rank % 3 != 0;
  if (answer->entered) answer->collective = stalled_in("barrier #", 1);
}

static void each_receives_from_the_last(plait_survey_answer *answer) {
  if (answer->rank == 0) return;
  answer->other = stalled_in("recv from rank ", answer->rank - 1);
  answer->other.awaited = (plait_awaited_ranks){1, {answer->rank - 1}};
}

static void each_is_in_another_collective(plait_survey_answer *answer) {
  answer->entered = (uint64_t)answer->rank;
  if (answer->rank > 0) answer->collective = stalled_in("broadcast #", answer->rank);
}

Test(screen, scattered_ranks_share_a_line) {
  cr_expect(matches(screen_of(every_third_is_behind),
                    "^  ranks 0, 3, 6, .*, \\.\\.\\. \\(334 on 125 hosts\\): BEHIND"));
}

Test(screen, a_pipeline_shares_a_line) {
  cr_expect(matches(screen_of(each_receives_from_the_last),
                    "^  rank 0 .*: BEHIND.*\n  ranks 1-999 .*: in recv from rank 0 "));
}

Test(screen, the_rank_that_is_behind_comes_before_a_thousand_lines) {
  const char *text = screen_of(each_is_in_another_collective);
  cr_expect(matches(text, "hosts\n  rank 0 .*: BEHIND") && matches(text, "^  and 990 more"));
}

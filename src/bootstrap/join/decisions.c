/* Rank 0's verdicts, and the step that follows each outcome. */
#include "bootstrap/join/decisions.h"

#include "base/assert.h"

static plait_grow_verdict explained(int32_t kind, plait_status status) {
  plait_grow_verdict verdict = {.kind = kind};
  plait_bootstrap_reply_fail(&verdict.reply, status);
  return verdict;
}

/* Newcomers that keep dying must not hold the job for longer than it asked to wait. */
int32_t plait_growth_room(const plait_growth *growth, plait_time now) {
  if (now < growth->earliest || (growth->has_tried && now >= growth->deadline)) return 0;
  return PLAIT_MIN(PLAIT_MOST_NEWCOMERS, PLAIT_MAX_RANKS - growth->members);
}

plait_grow_verdict plait_growth_answer(const plait_growth *growth, plait_status status,
                                       int32_t taken, plait_time now) {
  if (status != PLAIT_OK) return explained(PLAIT_VERDICT_REFUSED, status);
  if (taken > 0) return (plait_grow_verdict){.kind = PLAIT_VERDICT_GO_ON, .newcomers = taken};
  bool waits = now < PLAIT_MAX(growth->earliest, growth->deadline);
  return (plait_grow_verdict){.kind = waits ? PLAIT_VERDICT_WAIT : PLAIT_VERDICT_NOBODY};
}

plait_grow_verdict plait_growth_judge(const plait_growth *growth, plait_rank_info *all,
                                      const char *secret) {
  for (const plait_rank_info *member = all; member < all + growth->members; member++) {
    if (member->failure == PLAIT_OK) continue;
    plait_error_set("%s cannot make the new communicator; its error says why",
                    plait_rank_info_describe(member).text);
    return explained(PLAIT_VERDICT_REFUSED, member->failure);
  }
  for (int32_t rank = growth->members; rank < growth->members + growth->newcomers; rank++) {
    plait_rank_info *info = &all[rank];
    plait_status status =
        plait_rank_info_parse(info, sizeof *info, info) && info->rank == rank
            ? plait_rank_info_check(&all[0], info, secret)
            : plait_fail(PLAIT_ERR_PEER_LOST, "rank %d has left, or does not answer", rank);
    if (status != PLAIT_OK) return explained(PLAIT_VERDICT_NEWCOMER_LOST, status);
  }
  return (plait_grow_verdict){.kind = PLAIT_VERDICT_GO_ON, .newcomers = growth->newcomers};
}

void plait_growth_hear(plait_growth *growth, const plait_grow_verdict *verdict) {
  bool has_room = verdict->newcomers > 0 && verdict->newcomers <= PLAIT_MOST_NEWCOMERS;
  if (growth->step == PLAIT_GROW_ASK && verdict->kind == PLAIT_VERDICT_WAIT) return;
  if (verdict->kind == PLAIT_VERDICT_NOBODY) {
    growth->step = PLAIT_GROW_NOBODY;
  } else if (verdict->kind == PLAIT_VERDICT_NEWCOMER_LOST) {
    growth->step = PLAIT_GROW_DISCARD;
  } else if (verdict->kind == PLAIT_VERDICT_REFUSED && verdict->reply.status != PLAIT_OK) {
    growth->step = PLAIT_GROW_REFUSED;
  } else if (verdict->kind != PLAIT_VERDICT_GO_ON || !has_room) {
    growth->step = PLAIT_GROW_FAILED;
  } else if (growth->step == PLAIT_GROW_ASK) {
    growth->newcomers = verdict->newcomers;
    growth->has_tried = true;
    growth->step = PLAIT_GROW_SPLIT;
  } else if (growth->step == PLAIT_GROW_REPORT) {
    growth->step = PLAIT_GROW_VOTE;
  }
}

void plait_growth_fail(plait_growth *growth) { growth->step = PLAIT_GROW_FAILED; }

void plait_growth_finish(plait_growth *growth, plait_grow_step step) {
  /* A round may have ended the step before. */
  if (growth->step != step) return;
  growth->step = step == PLAIT_GROW_SPLIT     ? PLAIT_GROW_PREPARE
                 : step == PLAIT_GROW_PREPARE ? PLAIT_GROW_REPORT
                                              : PLAIT_GROW_ASK;
}

void plait_growth_count_votes(plait_growth *growth, int32_t survivors) {
  PLAIT_ASSERT(growth->step == PLAIT_GROW_VOTE);
  growth->step = survivors == growth->members ? PLAIT_GROW_COMMITTED : PLAIT_GROW_FAILED;
}

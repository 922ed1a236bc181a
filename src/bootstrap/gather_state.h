/* What one rank has gathered in a round of start-up, over TCP or through a store, and the reply
 * that it will give. That is rank 0, except under Slurm. */
#ifndef PLAIT_BOOTSTRAP_GATHER_STATE_H
#define PLAIT_BOOTSTRAP_GATHER_STATE_H

#include "bootstrap/rank_info.h"

/* How long rank 0 holds back a failure, so that ranks that are just starting hear it too. */
#define PLAIT_FAILURE_REPLY_DELAY (750 * PLAIT_MILLISECOND)

typedef struct {
  const plait_settings *settings;
  plait_rank_info *infos;     /* by rank */
  const plait_rank_info *own; /* among them from the start */
  int32_t arrived;            /* processes, even those that disagree with this one */
  int32_t expected;           /* the largest size that any has named */
  plait_time reply_time;      /* when the reply goes out, whoever is missing */
  plait_bootstrap_reply reply;
} plait_gather_state;

plait_gather_state plait_gather_state_start(const plait_settings *settings,
                                            const plait_rank_info *mine, plait_rank_info *infos);
bool plait_gather_state_has(const plait_gather_state *gather, int32_t rank);
/* Takes a parsed rank info. One that it has already is not counted again. */
void plait_gather_state_add(plait_gather_state *gather, const plait_rank_info *info);
/* Makes the last error the reply, unless there was an earlier failure. After PLAIT_ERR_TIMEOUT
 * the reply names the missing ranks instead. */
void plait_gather_state_fail(plait_gather_state *gather, plait_status status);
/* Whether it is time to reply. */
bool plait_gather_state_is_final(const plait_gather_state *gather);

#endif

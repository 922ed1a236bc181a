/* Counts rank infos, and says what was wrong with a round. */
#include "bootstrap/gather_state.h"

#include <stdio.h>
#include <string.h>

plait_gather_state plait_gather_state_start(const plait_settings *settings,
                                            const plait_rank_info *mine, plait_rank_info *infos) {
  plait_gather_state gather = {.settings = settings, .infos = infos, .reply_time = PLAIT_NEVER};
  memset(infos, 0, (size_t)mine->size * sizeof *infos);
  infos[mine->rank] = *mine;
  gather.own = &infos[mine->rank];
  gather.arrived = 1;
  gather.expected = mine->size;
  plait_status status = plait_rank_info_check(mine, mine, settings->secret);
  if (status != PLAIT_OK) plait_gather_state_fail(&gather, status);
  return gather;
}

bool plait_gather_state_has(const plait_gather_state *gather, int32_t rank) {
  return rank < gather->own->size && gather->infos[rank].version != 0;
}

void plait_gather_state_add(plait_gather_state *gather, const plait_rank_info *info) {
  plait_status status = plait_rank_info_check(gather->own, info, gather->settings->secret);
  gather->expected = PLAIT_MAX(gather->expected, info->size);
  if (!plait_gather_state_has(gather, info->rank)) {
    gather->arrived++;
    if (info->rank < gather->own->size) gather->infos[info->rank] = *info;
  } else if (!plait_rank_info_same_process(info, &gather->infos[info->rank])) {
    gather->arrived++;
    if (status == PLAIT_OK)
      status = plait_rank_info_fail_duplicate(&gather->infos[info->rank], info);
  }
  if (status == PLAIT_ERR_PEER_LOST && info->failure == PLAIT_ERR_TIMEOUT)
    status = PLAIT_ERR_TIMEOUT;
  if (status != PLAIT_OK) plait_gather_state_fail(gather, status);
}

static void name_missing(const plait_gather_state *gather) {
  char list[256] = "";
  size_t used = 0;
  int32_t size = gather->own->size;
  int32_t missing = 0;
  for (int32_t rank = 0; rank < size; rank++) {
    if (plait_gather_state_has(gather, rank)) continue;
    if (++missing <= 16)
      used +=
          (size_t)snprintf(list + used, sizeof list - used, "%srank %d", used ? ", " : "", rank);
  }
  if (missing > 16) (void)snprintf(list + used, sizeof list - used, " and %d more", missing - 16);
  if (!missing) return;
  plait_error_set("start-up timed out (PLAIT_TIMEOUT): of %d ranks, %s never came", size, list);
}

void plait_gather_state_fail(plait_gather_state *gather, plait_status status) {
  bool urgent = status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_ABORTED;
  plait_time reply_time = plait_now() + (urgent ? 0 : PLAIT_FAILURE_REPLY_DELAY);
  gather->reply_time = PLAIT_MIN(gather->reply_time, reply_time);
  if (gather->reply.status != PLAIT_OK) return;
  if (status == PLAIT_ERR_TIMEOUT) name_missing(gather);
  plait_bootstrap_reply_fail(&gather->reply, status);
}

bool plait_gather_state_is_final(const plait_gather_state *gather) {
  return gather->arrived >= gather->expected || plait_now() >= gather->reply_time;
}

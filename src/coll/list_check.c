/* An allreduce has no root. So in a header that passes on another rank's digest, `root` says whose
 * it is: the exclusive or of that rank and the sender, which is 0 for the sender's own. */
#include "coll/list_check.h"

typedef struct plait_known_list known_list;

/* Gives what is known of lists with these lengths, which is this one if it is the first. */
static known_list note(plait_list_check *check, known_list list) {
  for (int32_t i = 0; i < check->count; i++)
    if (check->known[i].digest.lengths == list.digest.lengths) return check->known[i];
  if (check->count < (int32_t)PLAIT_LENGTH(check->known)) check->known[check->count++] = list;
  return list;
}

bool plait_list_check_receive(plait_list_check *check, plait_control *control,
                              const plait_signature *ours, const plait_signature *theirs,
                              int32_t peer, int32_t stage) {
  uint64_t number = plait_call_history_entered(&control->history);
  if (check->number != number) {
    check->number = number;
    check->count = 0;
    if (plait_signature_has_list(ours))
      note(check, (known_list){ours->list, control->gossip.rank, -1});
  }
  if (!plait_signature_has_list(theirs)) return true;
  int32_t rank = peer ^ theirs->root;
  if (rank >= control->gossip.size) rank = peer;
  known_list first = note(check, (known_list){theirs->list, rank, stage});
  if (first.digest.order == theirs->list.order) return true;
  plait_control_lists_disagree(control, ours, rank, first.rank);
  return false;
}

/* It takes only digests from earlier stages, all of which have arrived by now. So a send that has
 * to be repeated has the same header. */
void plait_list_check_pass_on(const plait_list_check *check, const plait_control *control,
                              plait_signature *header, int32_t stage) {
  for (const known_list *list = check->known; list < check->known + check->count; list++) {
    if (list->stage >= stage ||
        (plait_signature_has_list(header) && header->list.lengths >= list->digest.lengths))
      continue;
    header->list = list->digest;
    header->root = (uint16_t)(list->rank ^ control->gossip.rank);
  }
}

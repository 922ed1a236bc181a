/* Finds two ranks whose lists of tensors have the same lengths in a different order.
 *
 * Lists that differ in any other way match, and so does a list with a plain allreduce. So two ranks
 * that disagree may each match a third, through which all their data passes. That rank therefore
 * compares the digests that it receives with each other, and passes one on in the headers of its
 * later stages. A header has room for only one, so a disagreement can be missed if it has to be
 * passed on and a third list has other lengths.
 *
 * None of this runs while the headers that arrive equal this rank's own. */
#ifndef PLAIT_COLL_LIST_CHECK_H
#define PLAIT_COLL_LIST_CHECK_H

#include "algorithms/tree.h"
#include "control/control.h"

/* It starts zeroed, and serves one call after another. */
typedef struct {
  uint64_t number; /* of the call that the rest is about */
  int32_t count;
  struct plait_known_list {
    plait_list_digest digest; /* no two have the same `lengths` */
    int32_t rank;             /* whose list it is */
    int32_t stage;            /* in which it was first received; -1 for this rank's own */
  } known[2 * PLAIT_FAN_MAX];
} plait_list_check;

/* Notes the list in the header `theirs`, which came from `peer` in `stage` of the running call, and
 * is of the same call as `ours`. False if two lists disagree, which it has then reported. */
bool plait_list_check_receive(plait_list_check *check, plait_control *control,
                              const plait_signature *ours, const plait_signature *theirs,
                              int32_t peer, int32_t stage);
/* Turns a copy of this rank's signature into its header for the sends of `stage`. Only after
 * plait_list_check_receive in the same call. */
void plait_list_check_pass_on(const plait_list_check *check, const plait_control *control,
                              plait_signature *header, int32_t stage);

#endif

/* Why a work queue is stalled: the links that its driver should sleep on, and the call that the
 * watchdog should judge. */
#ifndef PLAIT_PROGRESS_WAIT_LIST_H
#define PLAIT_PROGRESS_WAIT_LIST_H

#include "control/watchdog.h"
#include "progress/link_table.h"

typedef struct {
  int32_t rank;
  plait_link *link;  /* NULL if it is not open yet */
  short events;      /* POLLIN and POLLOUT, if they are worth waking for */
  short needed;      /* those without which some call cannot end */
  bool dialling;     /* this rank has dialled */
  bool needs_credit; /* a short send waits for the peer to return credits */
  bool untimed;      /* the calls that need the rank are not those whose timeout is running */
} plait_wait_entry;

typedef struct {
  plait_wait_entry *entries; /* at most one for each rank */
  int32_t count;
  plait_stalled_call call; /* its list of ranks is filled in by plait_wait_list_summarise */
  plait_time wake_by;      /* on the running clock, or 0 */
} plait_wait_list;

/* The new entry waits for no event yet. */
plait_wait_entry *plait_wait_list_add(plait_wait_list *list, const plait_link_table *table,
                                      plait_link_kind kind, int32_t peer);
/* Adds the rank, if any, for which the arena's opening waits. */
void plait_wait_list_add_for_arena(plait_wait_list *list, const plait_link_table *table);
/* Lists the ranks that the call needs in `awaited`, which has room for every entry. */
void plait_wait_list_summarise(plait_wait_list *list, plait_awaited *awaited);

#endif

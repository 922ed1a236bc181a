/* What a lane's driver does when nothing moves: it spins, yields, and then sleeps on its links. */
#ifndef PLAIT_PROGRESS_WAITING_H
#define PLAIT_PROGRESS_WAITING_H

#include "progress/work_queue.h"

/* A caller drives the lane until its request is done, or the deadline has passed. */
void plait_waiting_drive(plait_lane *lane, const plait_request *request, plait_time deadline);

/* Gets ready to sleep: arms the links, looks once more, and has the stall judged. False if there
 * is more to do. Otherwise `polled` is filled, and `until` is when to come back. */
bool plait_waiting_prepare(plait_lane *lane, plait_time now, plait_time *until);

void plait_waiting_account(plait_lane *lane);
/* The work has moved. */
static inline void plait_waiting_end(plait_lane *lane) {
  if (lane->stall.since) plait_waiting_account(lane);
}

/* A caller's sleep ends in time to ask whether it was interrupted. */
plait_time plait_waiting_limit(const plait_lane *lane, plait_time now, plait_time until);
/* True if it was, which fails the communicator. */
bool plait_waiting_check_interrupt(plait_lane *lane);

/* Fails the communicator with the thread's last error, and so every request. */
void plait_waiting_give_up(plait_lane *lane, plait_status status);

void plait_waiting_free(plait_lane *lane);

#endif

/* Finds out what this process's threads are doing in plait, from what they leave behind anyway or
 * note before they sleep. So a call that never sleeps does nothing for it. */
#ifndef PLAIT_COMM_ACTIVITY_H
#define PLAIT_COMM_ACTIVITY_H

#include "comm/comm.h"

/* Fills in a zeroed answer for `comm`. `contexts` lists those of the control thread, on which this
 * runs. */
void plait_activity_describe(const plait_context *contexts, plait_comm *comm,
                             plait_survey_answer *answer);

#endif

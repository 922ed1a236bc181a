/* Drives a lane from a libuv loop, while no caller does. */
#ifndef PLAIT_PROGRESS_BACKGROUND_H
#define PLAIT_PROGRESS_BACKGROUND_H

#include <uv.h>

#include "progress/work_queue.h"

typedef struct plait_background plait_background;

/* Both on the loop's thread. A lane is detached once it is closed, and before its links are. */
plait_status plait_background_attach(uv_loop_t *loop, plait_lane *lane);
void plait_background_detach(plait_lane *lane);

/* From any thread. */
void plait_background_wake(plait_background *background);

#endif

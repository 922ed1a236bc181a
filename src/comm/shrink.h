/* plait_comm_shrink, once its arguments have been checked. */
#ifndef PLAIT_COMM_SHRINK_H
#define PLAIT_COMM_SHRINK_H

#include "comm/comm.h"

/* `timeout` is how long a rank may hold the others up before it is left out. */
plait_status plait_comm_make_survivors(plait_comm *failed, plait_time timeout,
                                       plait_comm **survivors);
/* Agrees on the survivors in the same way, but makes no communicator. 0 if this rank is not among
 * them, or as soon as it is clear that not all ranks can be. */
int32_t plait_comm_count_survivors(plait_comm *ballot, plait_time timeout);

#endif

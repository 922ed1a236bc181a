/* plait_comm_split, once its arguments have been checked. */
#ifndef PLAIT_COMM_SPLIT_H
#define PLAIT_COMM_SPLIT_H

#include "comm/comm.h"

/* `own_timeout` is the call's, or 0. */
plait_status plait_comm_make_group(plait_comm *parent, int32_t color, int32_t key,
                                   plait_time own_timeout, plait_comm **group);

#endif

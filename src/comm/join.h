/* plait_comm_join, once its arguments have been checked. */
#ifndef PLAIT_COMM_JOIN_H
#define PLAIT_COMM_JOIN_H

#include "comm/comm.h"

plait_status plait_comm_open_joined(const plait_config *config, plait_comm **comm);

#endif

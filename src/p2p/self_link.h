/* A link from a rank to itself, so that a send to oneself needs no protocol of its own. It holds
 * one message, and has nothing to poll. */
#ifndef PLAIT_P2P_SELF_LINK_H
#define PLAIT_P2P_SELF_LINK_H

#include "link.h"

/* NULL if memory is short. */
plait_link *plait_self_link_open(void);

#endif

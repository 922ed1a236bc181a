/* Raises the sticky error, with a message that says which ranks are at fault and why. Each function
 * needs the control plane's lock, and leaves an earlier error's status and message as they are. */
#ifndef PLAIT_CONTROL_BLAME_H
#define PLAIT_CONTROL_BLAME_H

#include <stdarg.h>

#include "control/gossip.h"

/* Raises an error without blaming a rank. The calls that this rank has completed stay valid. */
void plait_raise_error(plait_gossip *gossip, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
void plait_raise_error_va(plait_gossip *gossip, plait_status status, const char *format,
                          va_list arguments);

/* The call `title` needs a rank that has left or cannot be reached. */
void plait_blame_missing(plait_gossip *gossip, int32_t rank, const char *title);

/* The call `title` needs a link that has ended, although `rank` is still there. It blames no rank.
 */
void plait_blame_reset(plait_gossip *gossip, int32_t rank, const char *title);

/* What a rank has failed to do, as "never entered it", or NULL if it is not at fault. */
typedef const char *(*plait_blame_reason)(const plait_gossip *gossip, int32_t rank,
                                          const void *context);
/* The call `title` has timed out. Blames every rank for which there is a reason. If there is none,
 * it raises nothing and gives false. */
bool plait_blame_timeout(plait_gossip *gossip, const char *title, plait_time timeout,
                         plait_blame_reason reason, const void *context);

/* The same for a call that waited for `rank` alone. For -1 it blames no rank. */
void plait_blame_timeout_on(plait_gossip *gossip, const char *title, plait_time timeout,
                            int32_t rank);

#endif

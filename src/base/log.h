/* Lines on standard error, when PLAIT_LOG asks for them. */
#ifndef PLAIT_BASE_LOG_H
#define PLAIT_BASE_LOG_H

#include "base/error.h"

typedef enum { PLAIT_LOG_OFF, PLAIT_LOG_ERROR, PLAIT_LOG_INFO, PLAIT_LOG_DEBUG } plait_log_level;

/* Prints one line if `level` is no more verbose than `wanted`. Control characters in it become '?'.
 */
void plait_log(plait_log_level wanted, plait_log_level level, const char *format, ...)
    PLAIT_PRINTF(3, 4);

#endif

/* A descriptor whose only use is to occupy its number. */
#ifndef PLAIT_OS_PLACEHOLDER_H
#define PLAIT_OS_PLACEHOLDER_H

#include <fcntl.h>

/* Reads and writes fail on it as on a closed descriptor, and it closes on exec. Gives -1 and errno
 * on failure. */
static inline int plait_os_open_placeholder(void) { return open("/", O_PATH | O_CLOEXEC); }

#endif

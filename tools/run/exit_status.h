/* plait-run's own exit statuses, which are those of env and timeout. */
#ifndef PLAIT_RUN_EXIT_STATUS_H
#define PLAIT_RUN_EXIT_STATUS_H

enum { EXIT_USAGE = 2, EXIT_CANNOT_START = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

#endif

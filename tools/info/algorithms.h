/* plait-info --shape: which algorithms a job of some shape would use. */
#ifndef PLAIT_INFO_ALGORITHMS_H
#define PLAIT_INFO_ALGORITHMS_H

#include <plait/plait.h>

/* It goes by PLAIT_TRANSPORT, as a job does. */
plait_status print_algorithms(const char *shape);

#endif

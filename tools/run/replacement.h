/* What plait-run tells a replacement, and how it learns that the job has admitted it. */
#ifndef PLAIT_RUN_REPLACEMENT_H
#define PLAIT_RUN_REPLACEMENT_H

#include <stdbool.h>

/* Sets the variables with which the next process that starts joins the job. Gives a listener, to
 * which that process connects once it is admitted. */
int replacement_prepare(void);
bool replacement_is_admitted(int listener);

#endif

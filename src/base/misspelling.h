/* Finds variables in the environment that look like plait's settings, but are none. */
#ifndef PLAIT_BASE_MISSPELLING_H
#define PLAIT_BASE_MISSPELLING_H

/* Calls `report` with a sentence for each, which gives its name and that of the nearest setting. It
 * never gives the value, which may be a secret. */
void plait_report_misspellings(void (*report)(void *user, const char *sentence), void *user);

#endif

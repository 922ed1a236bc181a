/* The shape of a job as people write it: "24x8" is 24 hosts of 8 ranks each, "16+1" is a host of 16
 * ranks and a host of one, and "96" is one host. Ranks are numbered host by host. */
#ifndef PLAIT_INFO_SHAPE_H
#define PLAIT_INFO_SHAPE_H

#include <plait/plait.h>

/* `*hosts` gets each rank's host, in memory from malloc. */
plait_status shape_parse(const char *text, int32_t *size, uint64_t **hosts);

#endif

/* The version of the library that is loaded. */
#include <plait/plait.h>

const char *plait_version(void) { return PLAIT_VERSION; }

/* Prints a snapshot that has been diagnosed. */
#ifndef PLAIT_TOOLS_STATUS_PRINT_H
#define PLAIT_TOOLS_STATUS_PRINT_H

#include <stdio.h>

#include "diagnosis.h"

/* A job takes about a screen, unless `all` asks for each rank of each communicator. */
void print_text(FILE *out, const snapshot *self, bool all);
void print_json(FILE *out, const snapshot *self);

#endif

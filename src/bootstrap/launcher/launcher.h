/* What started this process, and so its rank and the job's size. */
#ifndef PLAIT_BOOTSTRAP_LAUNCHER_LAUNCHER_H
#define PLAIT_BOOTSTRAP_LAUNCHER_LAUNCHER_H

#include "base/settings.h"

/* Where the environment cannot tell which is the innermost, the first wins. */
typedef enum {
  PLAIT_LAUNCHER_TORCHRUN,
  PLAIT_LAUNCHER_ENVIRONMENT,
  PLAIT_LAUNCHER_PADDLE,
  PLAIT_LAUNCHER_OPEN_MPI,
  PLAIT_LAUNCHER_SLURM,
  PLAIT_LAUNCHER_PMI,
  PLAIT_LAUNCHER_CONFIG, /* the program gave a rank and size that are no launcher's */
  PLAIT_LAUNCHER_NONE,
} plait_launcher_kind;

typedef struct {
  plait_launcher_kind kind;
  const char *name;
  int32_t rank, size;
} plait_launcher;

plait_status plait_launcher_find(const plait_settings *settings, plait_launcher *launcher);

#endif

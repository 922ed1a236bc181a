/* What started this process, and so its rank and the job's size. */
#ifndef PLAIT_BOOTSTRAP_LAUNCHER_LAUNCHER_H
#define PLAIT_BOOTSTRAP_LAUNCHER_LAUNCHER_H

#include "bootstrap/launcher/pmix.h"

/* Where the ancestors cannot tell which is the innermost, the order here decides. Slurm and PALS
 * come late, since the others mostly run inside them, or describe the same job more fully. */
typedef enum {
  PLAIT_LAUNCHER_TORCHRUN,
  PLAIT_LAUNCHER_ENVIRONMENT,
  PLAIT_LAUNCHER_PADDLE,
  PLAIT_LAUNCHER_OPEN_MPI,
  PLAIT_LAUNCHER_PMI,
  PLAIT_LAUNCHER_PMI_PORT,
  PLAIT_LAUNCHER_JSRUN,
  PLAIT_LAUNCHER_PMIX, /* any other launcher that offers PMIx, such as prterun */
  PLAIT_LAUNCHER_SLURM,
  PLAIT_LAUNCHER_PALS,
  PLAIT_LAUNCHER_CONFIG, /* the program gave a rank and size that are no launcher's */
  PLAIT_LAUNCHER_NONE,
} plait_launcher_kind;

typedef enum {
  PLAIT_OFFERS_NOTHING,
  PLAIT_OFFERS_PMI_FD,
  PLAIT_OFFERS_PMI_PORT,
  PLAIT_OFFERS_PMIX
} plait_launcher_offer;

typedef struct {
  plait_launcher_kind kind;
  const char *name;
  const char *variable; /* by which it was recognised, for messages */
  int32_t rank, size;
  plait_launcher_offer offer; /* its own means for the ranks to find each other */
  plait_pmix_client *pmix;    /* if that gave the size. Free it once the rendezvous is open. */
} plait_launcher;

/* It asks the launcher for the size if no variable gives it. On failure there is nothing to free.
 */
plait_status plait_launcher_find(const plait_settings *settings, plait_launcher *launcher);
/* It may be called twice, and leaves the last error and the other fields alone. */
void plait_launcher_free(plait_launcher *launcher);

#endif

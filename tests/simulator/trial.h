/* One collective on every rank of a world, with seeded inputs and results that are worked out
 * independently of the library. */
#ifndef TESTS_SIMULATOR_TRIAL_H
#define TESTS_SIMULATOR_TRIAL_H

#include "simulator/world.h"

/* Elements are 4 bytes in each: a float32, whose sums depend on the order; two bfloat16, which are
 * rounded where a tier closes; or an affine map, whose composition is not commutative. */
typedef enum { SUM_FLOAT32, SUM_BFLOAT16, COMPOSE, ARITHMETIC_COUNT } arithmetic;

typedef struct {
  plait_collective collective;
  arithmetic arithmetic;
  int64_t length; /* of a flat tensor or a block; the most, for uneven blocks */
  int32_t root;
  bool uneven, in_place;
} trial_options;

typedef struct trial trial;

/* `absent`, unless it is -1, makes no call. */
trial *trial_start(world *w, trial_options options, int32_t absent);
/* How the call went on a rank, which must have ended it. Under PLAIT_OK its result is checked. */
plait_status trial_outcome(trial *t, int32_t rank);
void trial_free(trial *t);

/* Runs it to its end, which must be right on every rank, and gives the time that it took. */
plait_time trial_run(world *w, trial_options options);
/* A random trial of that collective. */
trial_options trial_choose(world *w, plait_collective collective, int64_t longest);

#endif

/* One collective on every rank of a job, with seeded inputs and results that are worked out
 * independently of the library. */
#ifndef TESTS_SIMULATOR_CHECKED_CALL_H
#define TESTS_SIMULATOR_CHECKED_CALL_H

#include "simulator/job.h"

/* Elements are 4 bytes in each: a float32, whose sums depend on the order; two bfloat16, which are
 * rounded where a tier closes; or an affine map, whose composition is not commutative. */
typedef enum { SUM_FLOAT32, SUM_BFLOAT16, COMPOSE, ARITHMETIC_COUNT } arithmetic;

typedef struct {
  plait_collective collective;
  arithmetic arithmetic;
  int64_t length; /* of a flat tensor or a block; the most, for uneven blocks */
  int32_t root;
  bool uneven, in_place;
} call_options;

typedef struct checked_call checked_call;

/* `absent`, unless it is -1, makes no call. */
checked_call *checked_call_start(simulated_job *job, call_options options, int32_t absent);
/* How the call went on a rank, which must have ended it. Under PLAIT_OK its result is checked. */
plait_status checked_call_outcome(checked_call *t, int32_t rank);
void checked_call_free(checked_call *t);

/* Runs it to its end, which must be right on every rank, and gives the time that it took. */
plait_time checked_call_run(simulated_job *job, call_options options);
/* A random checked_call of that collective. */
call_options call_options_random(simulated_job *job, plait_collective collective, int64_t longest);

#endif

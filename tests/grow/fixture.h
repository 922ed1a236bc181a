/* Jobs of which the first ranks create a communicator, and the others join it. */
#ifndef PLAIT_TESTS_GROW_FIXTURE_H
#define PLAIT_TESTS_GROW_FIXTURE_H

#include "bootstrap/fixture.h"
#include "support/calls.h"

/* Both go through the store that `rendezvous_use` chose. */
plait_comm *create_of(int members);
plait_status try_to_join(plait_comm **comm);
plait_comm *join(void);

/* Replaces `*comm` with grown ones until it has that size. */
void grow_to(plait_comm **comm, int size);
/* Takes `failed`. */
plait_comm *survivors_of(plait_comm *failed);
/* Calls grow, which must admit nobody, until the counter has reached `value`. Rank 0 watches it. */
void admit_nobody_until(plait_comm *comm, const atomic_int *counter, int value);

#endif

/* Communicators as compiled JAX programs know them. A program may outlive its communicator, so it
 * refers to that by a number, which is never 0 and never reused. */
#ifndef PLAIT_JAX_REGISTRY_H
#define PLAIT_JAX_REGISTRY_H

#include <plait/plait.h>

typedef struct plait_jax_entry plait_jax_entry;

/* Keeps the communicator open until the release. Returns NULL if it is closed already. */
PLAIT_API plait_jax_entry *plait_jax_acquire(int64_t number, plait_comm **comm);
PLAIT_API void plait_jax_release(plait_jax_entry *entry);

#endif

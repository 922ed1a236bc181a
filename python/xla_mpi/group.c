/* MPI's communicators. XLA calls MPI_Comm_split on the members of a group alone, and does not tell
 * who they are. So plait/_xla/groups.py creates the communicators, and a split hands them out. */
#include "group.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi.h"

const group unknown_group = {.size = 1};
const char unknown_group_message[] =
    "plait: XLA has asked for a group of devices that plait did not find in the compiled program. "
    "It was run after jax.distributed.shutdown(), or not through JAX, or by a release of JAX that "
    "plait does not support";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct offer {
  int color, size;
  const int64_t *numbers;
  const char *name;
} offer;

/* Until the next offer, a split with this colour and the key k gives the communicator numbers[k].
 * The arrays are not copied. */
ABI_EXPORT void plait_xla_offer(int color, int size, const int64_t *numbers, const char *name) {
  pthread_mutex_lock(&lock);
  offer = (struct offer){color, size, numbers, name};
  pthread_mutex_unlock(&lock);
}

/* The colour is the id of the group's first device, and the key is the caller's rank in it. */
ABI_EXPORT int MPIABI_Comm_split(const void *world, int color, int key, const group **result) {
  (void)world;
  pthread_mutex_lock(&lock);
  int is_offered = color == offer.color && key >= 0 && key < offer.size;
  group *made = is_offered ? malloc(sizeof *made) : NULL;
  if (made) {
    *made = (group){.number = offer.numbers[key], .rank = key, .size = offer.size};
    (void)snprintf(made->name, sizeof made->name, "%s", offer.name);
  }
  pthread_mutex_unlock(&lock);
  *result = made ? made : &unknown_group;
  if (made) return ABI_SUCCESS;
  return abi_fail_and_print(is_offered ? "plait: out of memory" : unknown_group_message);
}

/* The communicator is Python's to close. */
ABI_EXPORT int MPIABI_Comm_free(group **self) {
  if (*self != &unknown_group) free(*self);
  *self = NULL;
  return ABI_SUCCESS;
}

ABI_EXPORT int MPIABI_Comm_rank(const group *self, int *rank) {
  *rank = self->rank;
  return ABI_SUCCESS;
}

ABI_EXPORT int MPIABI_Comm_size(const group *self, int *size) {
  *size = self->size;
  return ABI_SUCCESS;
}

/* XLA splits only if the answer is yes, and plait may be called from any thread. */
ABI_EXPORT int MPIABI_Is_thread_main(int *answer) {
  *answer = 1;
  return ABI_SUCCESS;
}

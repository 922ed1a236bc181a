/* An MPI_Comm: one device's place in a group of devices that XLA runs collectives on. */
#ifndef PLAIT_XLA_MPI_GROUP_H
#define PLAIT_XLA_MPI_GROUP_H

#include <stdint.h>

enum { GROUP_NAME_BYTES = 128 };

typedef struct {
  int64_t number; /* of its communicator, from plait_jax_register */
  int rank, size;
  char name[GROUP_NAME_BYTES];
} group;

/* What MPI_Comm_split gives if nothing was offered. Its number belongs to no communicator. */
extern const group unknown_group;
extern const char unknown_group_message[];

#endif

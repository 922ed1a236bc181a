/* The same training, which goes on when ranks die, and takes in their replacements. Kill any of the
 * pids that it prints.
 *   plait-run -n 4 --replacements 10 build/examples/survive 30
 * With --keep-going in place of that option, it finishes on the survivors. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "trainer.h"

/* The last allreduce may have completed on some ranks only. So all take the step and the weights of
 * the rank that got furthest, or of the lowest such rank. A newcomer is at step 0. */
static plait_status resume_from_furthest_rank(trainer *self) {
  int rank = plait_comm_rank(self->comm), size = plait_comm_size(self->comm);
  int64_t key = (int64_t)self->step * size + (size - 1 - rank);
  DLTensor tensor = VECTOR(&key, kDLInt, 64, 1);
  plait_status status =
      plait_allreduce(self->comm, &tensor, &tensor, plait_reduction_find("max"), NULL);
  if (status == PLAIT_OK) status = trainer_broadcast(self, size - 1 - (int)(key % size));
  if (status == PLAIT_OK && rank == 0) printf("%d ranks train from step %d\n", size, self->step);
  return status;
}

static void shrink_to_survivors(trainer *self) {
  plait_comm *survivors;
  if (plait_comm_shrink(self->comm, &survivors)) errx(EXIT_FAILURE, "%s", plait_last_error());
  if (plait_comm_rank(survivors) == 0) printf("%s\n", plait_comm_error(self->comm));
  plait_comm_destroy(self->comm);
  self->comm = survivors;
}

static plait_status admit_newcomers(trainer *self, double seconds) {
  plait_comm *grown;
  plait_status status = plait_comm_grow(self->comm, seconds, &grown);
  if (!grown) return status;
  plait_comm_destroy(self->comm);
  self->comm = grown;
  return resume_from_furthest_rank(self);
}

/* It does not wait for replacements, except for a moment after the last step. */
static plait_status train(trainer *self, int full_size) {
  plait_status status = resume_from_furthest_rank(self);
  while (status == PLAIT_OK && self->step < self->last_step) {
    status = trainer_step(self);
    if (status == PLAIT_OK) status = admit_newcomers(self, 0);
  }
  for (int size = 0; status == PLAIT_OK && size < plait_comm_size(self->comm);) {
    size = plait_comm_size(self->comm);
    if (size < full_size) status = admit_newcomers(self, 2);
  }
  return status == PLAIT_OK ? trainer_run(self) : status;
}

int main(int argc, char **argv) {
  static trainer self;
  trainer_open(&self, argc, argv);
  printf("rank %d is pid %d\n", plait_comm_rank(self.comm), getpid());
  const char *world_size = getenv("WORLD_SIZE");
  int full_size = world_size ? (int)strtol(world_size, NULL, 10) : 0;
  for (;;) {
    plait_status status = train(&self, full_size);
    if (status == PLAIT_OK) break;
    if (status != PLAIT_ERR_PEER_LOST) errx(EXIT_FAILURE, "%s", plait_last_error());
    shrink_to_survivors(&self);
  }
  trainer_close(&self);
  return EXIT_SUCCESS;
}

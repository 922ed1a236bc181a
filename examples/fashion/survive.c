/* The same training, which goes on when ranks die. Kill any of the pids that it prints.
 *   plait-run -n 4 --keep-going build/examples/survive 30 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "trainer.h"

/* The last allreduce may have completed on some ranks only. So all take the step and the weights of
 * the rank that got furthest, or of the lowest such rank. */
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

int main(int argc, char **argv) {
  static trainer self;
  trainer_open(&self, argc, argv);
  printf("rank %d is pid %d\n", plait_comm_rank(self.comm), getpid());
  for (;;) {
    plait_status status = resume_from_furthest_rank(&self);
    if (status == PLAIT_OK) status = trainer_run(&self);
    if (status == PLAIT_OK) break;
    if (status != PLAIT_ERR_PEER_LOST) errx(EXIT_FAILURE, "%s", plait_last_error());
    shrink_to_survivors(&self);
  }
  trainer_close(&self);
  return EXIT_SUCCESS;
}

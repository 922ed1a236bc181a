/* Trains a classifier on Fashion-MNIST, data-parallel. trainer.c has the collectives.
 *   plait-run -n 4 build/examples/train [--compress bfloat16|int8] [EPOCHS [FOLDER]] */
#include <err.h>
#include <stdlib.h>

#include "trainer.h"

int main(int argc, char **argv) {
  static trainer self;
  trainer_open(&self, argc, argv);
  if (trainer_broadcast(&self, 0) != PLAIT_OK || trainer_run(&self) != PLAIT_OK)
    errx(EXIT_FAILURE, "%s", plait_last_error());
  trainer_close(&self);
  return EXIT_SUCCESS;
}

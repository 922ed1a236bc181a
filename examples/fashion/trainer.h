/* Data-parallel training: each rank takes a share of every batch. */
#ifndef FASHION_TRAINER_H
#define FASHION_TRAINER_H

#include <plait/plait.h>

#include "model.h"

typedef struct {
  plait_comm *comm;
  dataset training, test;
  int32_t step, last_step;
  score recent; /* of this rank, since progress was last shown */
  model weights, gradient;
} trainer;

/* Takes [EPOCHS [FOLDER]] from the command line, loads the data and joins the job. */
void trainer_open(trainer *self, int argc, char **argv);
void trainer_close(trainer *self);
/* Gives every rank the step and the weights of `root`. */
plait_status trainer_broadcast(trainer *self, int root);
/* Takes one step, and now and then shows the progress. */
plait_status trainer_step(trainer *self);
/* Trains from the current step to the last, tests, and checks that the ranks' weights agree. */
plait_status trainer_run(trainer *self);

/* The shape lives as long as the enclosing block. */
#define VECTOR(pointer, code, bits, length) \
  ((DLTensor){.data = (pointer),            \
              .device = {kDLCPU, 0},        \
              .ndim = 1,                    \
              .dtype = {code, bits, 1},     \
              .shape = (int64_t[]){length}})

#endif

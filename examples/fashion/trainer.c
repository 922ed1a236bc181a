/* Broadcast the weights, allreduce the gradients, reduce the metrics. */
#include "trainer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXAMPLES = 60000, TEST_EXAMPLES = 10000, BATCH = 120, EPOCH = EXAMPLES / BATCH };
enum { MOST_EPOCHS = 10000, STEPS_BETWEEN_REPORTS = EPOCH / 2 };

void trainer_open(trainer *self, int argc, char **argv) {
  char *rest = "";
  long epochs = argc > 1 ? strtol(argv[1], &rest, 10) : 3;
  if (argc > 3 || *rest || epochs < 1 || epochs > MOST_EPOCHS)
    errx(EXIT_FAILURE, "the arguments are [EPOCHS [FOLDER]], with 1 to %d epochs", MOST_EPOCHS);
  const char *folder = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  self->last_step = (int32_t)epochs * EPOCH;
  self->training = dataset_load(folder, "train", EXAMPLES);
  self->test = dataset_load(folder, "t10k", TEST_EXAMPLES);
  if (plait_comm_create(NULL, &self->comm)) errx(EXIT_FAILURE, "%s", plait_last_error());
  model_randomize(&self->weights, (unsigned)plait_comm_rank(self->comm));
  setlinebuf(stdout);
}

void trainer_close(trainer *self) {
  dataset_free(&self->training);
  dataset_free(&self->test);
  if (plait_comm_destroy(self->comm)) errx(EXIT_FAILURE, "%s", plait_last_error());
}

/* A failed call may leave its output half written, so the weights arrive in the spare model. */
plait_status trainer_broadcast(trainer *self, int root) {
  int32_t step = self->step;
  self->gradient = self->weights;
  plait_status status = plait_broadcast(self->comm, &VECTOR(&step, kDLInt, 32, 1), root, NULL);
  DLTensor weights = VECTOR(&self->gradient, kDLFloat, 32, WEIGHTS);
  if (status == PLAIT_OK) status = plait_broadcast(self->comm, &weights, root, NULL);
  if (status != PLAIT_OK) return status;
  self->step = step;
  self->weights = self->gradient;
  return PLAIT_OK;
}

static plait_status take_step(trainer *self) {
  self->gradient = (model){0};
  for (int i = plait_comm_rank(self->comm); i < BATCH; i += plait_comm_size(self->comm)) {
    /* A prime stride, and a shift for each epoch, stand in for shuffling. */
    int64_t example = (((int64_t)self->step * BATCH + i) * 7919 + self->step / EPOCH) % EXAMPLES;
    model_apply(&self->weights, self->training.images[example], self->training.labels[example],
                &self->recent, &self->gradient);
  }
  DLTensor gradient = VECTOR(&self->gradient, kDLFloat, 32, WEIGHTS);
  plait_status status =
      plait_allreduce(self->comm, &gradient, &gradient, plait_reduction_find("sum"), NULL);
  if (status != PLAIT_OK) return status;
  float rate = 0.3f * (1 - (float)self->step / (float)self->last_step) / BATCH;
  for (int i = 0; i < WEIGHTS; i++) self->weights.all[i] -= rate * self->gradient.all[i];
  self->step++;
  return PLAIT_OK;
}

static plait_status show(const trainer *self, const char *what, score total) {
  DLTensor sums = VECTOR(&total, kDLFloat, 64, sizeof total / sizeof(double));
  plait_status status =
      plait_reduce(self->comm, &sums, &sums, plait_reduction_find("sum"), 0, NULL);
  if (status == PLAIT_OK && plait_comm_rank(self->comm) == 0)
    printf("epoch %.1f: %s loss %.3f, %s accuracy %.2f%%\n", (double)self->step / EPOCH, what,
           total.loss / total.examples, what, 100 * total.correct / total.examples);
  return status;
}

static plait_status test(const trainer *self) {
  score total = {0};
  for (int i = plait_comm_rank(self->comm); i < self->test.count; i += plait_comm_size(self->comm))
    model_apply(&self->weights, self->test.images[i], self->test.labels[i], &total, NULL);
  return show(self, "test", total);
}

/* A bit is the same on all ranks exactly if its "and" over them equals its "or". */
static plait_status check_weights(trainer *self) {
  static uint32_t in_all[WEIGHTS], in_any[WEIGHTS];
  DLTensor bits = VECTOR(&self->weights, kDLUInt, 32, WEIGHTS);
  plait_status status = plait_allreduce(self->comm, &bits, &VECTOR(in_all, kDLUInt, 32, WEIGHTS),
                                        plait_reduction_find("band"), NULL);
  if (status == PLAIT_OK)
    status = plait_allreduce(self->comm, &bits, &VECTOR(in_any, kDLUInt, 32, WEIGHTS),
                             plait_reduction_find("bor"), NULL);
  if (status != PLAIT_OK) return status;
  if (memcmp(in_all, in_any, sizeof in_all) != 0) errx(EXIT_FAILURE, "the ranks' weights differ");
  if (plait_comm_rank(self->comm) == 0)
    printf("the weights are identical on all %d ranks\n", plait_comm_size(self->comm));
  return PLAIT_OK;
}

plait_status trainer_step(trainer *self) {
  plait_status status = take_step(self);
  if (status != PLAIT_OK || self->step % STEPS_BETWEEN_REPORTS) return status;
  status = show(self, "training", self->recent);
  self->recent = (score){0};
  return status;
}

plait_status trainer_run(trainer *self) {
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && self->step < self->last_step) status = trainer_step(self);
  if (status == PLAIT_OK) status = test(self);
  return status == PLAIT_OK ? check_weights(self) : status;
}

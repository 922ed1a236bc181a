/* A classifier with one hidden layer. It knows nothing of ranks. */
#ifndef FASHION_MODEL_H
#define FASHION_MODEL_H

#include "dataset.h"

enum { HIDDEN = 64, WEIGHTS = (PIXELS + 1) * HIDDEN + (HIDDEN + 1) * CLASSES };

/* Weights, or their gradient. The last row of each layer is its bias. */
typedef union {
  struct {
    float first[PIXELS + 1][HIDDEN];
    float second[HIDDEN + 1][CLASSES];
  };
  float all[WEIGHTS];
} model;

/* Sums over examples. */
typedef struct {
  double examples, correct, loss;
} score;

void model_randomize(model *weights, unsigned seed);
/* Adds one example to the score, and to the gradient unless that is NULL. */
void model_apply(const model *weights, const uint8_t *image, int label, score *total,
                 model *gradient);

#endif

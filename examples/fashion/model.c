/* The forward and backward passes: ReLU, softmax and cross-entropy. */
#include "model.h"

#include <math.h>
#include <stdlib.h>

void model_randomize(model *weights, unsigned seed) {
  for (int i = 0; i < WEIGHTS; i++)
    weights->all[i] = 0.2f * ((float)rand_r(&seed) / (float)RAND_MAX - 0.5f);
}

static void add_scaled(float *restrict sum, const float *restrict row, float factor, int length) {
  if (factor == 0) return;
  for (int i = 0; i < length; i++) sum[i] += factor * row[i];
}

void model_apply(const model *weights, const uint8_t *image, int label, score *total,
                 model *gradient) {
  float input[PIXELS + 1] = {[PIXELS] = 1}, hidden[HIDDEN + 1] = {[HIDDEN] = 1};
  float output[CLASSES] = {0};
  for (int i = 0; i < PIXELS; i++) input[i] = (float)image[i] / 255;
  for (int i = 0; i <= PIXELS; i++) add_scaled(hidden, weights->first[i], input[i], HIDDEN);
  for (int i = 0; i < HIDDEN; i++) hidden[i] = hidden[i] > 0 ? hidden[i] : 0;
  for (int i = 0; i <= HIDDEN; i++) add_scaled(output, weights->second[i], hidden[i], CLASSES);

  int guess = 0;
  for (int i = 1; i < CLASSES; i++) guess = output[i] > output[guess] ? i : guess;
  float largest = output[guess], sum = 0;
  for (int i = 0; i < CLASSES; i++) sum += output[i] = expf(output[i] - largest);
  total->examples += 1;
  total->correct += guess == label;
  total->loss -= logf(output[label] / sum);
  if (!gradient) return;

  float output_error[CLASSES], hidden_error[HIDDEN] = {0};
  for (int i = 0; i < CLASSES; i++) output_error[i] = output[i] / sum - (float)(i == label);
  for (int i = 0; i < HIDDEN; i++)
    for (int j = 0; hidden[i] > 0 && j < CLASSES; j++)
      hidden_error[i] += weights->second[i][j] * output_error[j];
  for (int i = 0; i <= HIDDEN; i++)
    add_scaled(gradient->second[i], output_error, hidden[i], CLASSES);
  for (int i = 0; i <= PIXELS; i++) add_scaled(gradient->first[i], hidden_error, input[i], HIDDEN);
}

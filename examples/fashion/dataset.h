/* Fashion-MNIST: small grey pictures of ten kinds of clothing. */
#ifndef FASHION_DATASET_H
#define FASHION_DATASET_H

#include <stdint.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10 };

typedef struct {
  int count;
  uint8_t (*images)[PIXELS];
  uint8_t *labels;
} dataset;

/* `part` is "train" or "t10k". Ends the program if the files are missing or damaged. */
dataset dataset_load(const char *folder, const char *part, int count);
void dataset_free(dataset *data);

#endif

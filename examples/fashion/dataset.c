/* Reads gzipped IDX files: a few big-endian words, and then the bytes. */
#include "dataset.h"

#include <arpa/inet.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

static void *read_array(const char *folder, const char *part, const char *kind, int dimensions,
                        int count) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte.gz", folder, part, kind, dimensions);
  gzFile file = gzopen(path, "rb");
  if (!file) {
    warn("cannot open %s", path);
    errx(EXIT_FAILURE, "install the package dataset-fashion-mnist, or name the data's folder");
  }
  uint32_t header[4];
  int header_bytes = 4 * (1 + dimensions), bytes = dimensions == 1 ? count : count * PIXELS;
  void *data = malloc((size_t)bytes);
  if (!data) err(EXIT_FAILURE, "cannot hold %s", path);
  if (gzread(file, header, header_bytes) != header_bytes ||
      header[0] != htonl(0x800 + dimensions) || header[1] != htonl(count) ||
      gzread(file, data, bytes) != bytes || gzclose(file) != Z_OK)
    errx(EXIT_FAILURE, "%s is damaged: it should hold %d %s", path, count, kind);
  return data;
}

dataset dataset_load(const char *folder, const char *part, int count) {
  dataset data = {.count = count, .images = read_array(folder, part, "images", 3, count)};
  data.labels = read_array(folder, part, "labels", 1, count);
  for (int i = 0; i < count; i++)
    if (data.labels[i] >= CLASSES)
      errx(EXIT_FAILURE, "label %d of %s in %s is no class", i, part, folder);
  return data;
}

void dataset_free(dataset *data) {
  free(data->images);
  free(data->labels);
}

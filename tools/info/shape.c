/* Parses the shape of a job. */
#include "info/shape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "net/peer_table.h"

static bool take(const char **at, const char *symbol) {
  while (isspace((unsigned char)**at)) ++*at;
  if (strncmp(*at, symbol, strlen(symbol)) != 0) return false;
  *at += strlen(symbol);
  return true;
}

/* 0 if there is none. A number past the limit on ranks is cut to just past it. */
static int64_t take_number(const char **at) {
  take(at, "");
  if (!isdigit((unsigned char)**at)) return 0;
  char *end;
  long long number = strtoll(*at, &end, 10);
  *at = end;
  return PLAIT_MIN(number, PLAIT_MAX_RANKS + 1LL);
}

static plait_status parse(const char *text, int32_t *size, uint64_t *hosts) {
  const char *at = text;
  uint64_t host = 0;
  int64_t count, ranks;
  *size = 0;
  do {
    count = 1;
    ranks = take_number(&at);
    if (take(&at, "x") || take(&at, "X") || take(&at, "*") || take(&at, "×")) {
      count = ranks;
      ranks = take_number(&at);
    }
    if (*size + count * ranks > PLAIT_MAX_RANKS)
      return plait_fail(PLAIT_ERR_ARGUMENT, "the shape \"%s\" has more than %d ranks", text,
                        PLAIT_MAX_RANKS);
    for (int64_t i = 0; i < count * ranks; i++) hosts[(*size)++] = host + (uint64_t)(i / ranks);
    host += (uint64_t)count;
  } while (count * ranks > 0 && take(&at, "+"));
  if (count * ranks > 0 && take(&at, "") && *at == '\0') return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "\"%s\" is no shape: write 24x8 for 24 hosts of 8 ranks, 96 for one host, or "
                    "16+2x4 for unequal hosts",
                    text);
}

plait_status shape_parse(const char *text, int32_t *size, uint64_t **hosts) {
  *hosts = malloc(PLAIT_MAX_RANKS * sizeof **hosts);
  plait_status status = *hosts ? parse(text, size, *hosts) : plait_fail_memory("the shape");
  if (status != PLAIT_OK) {
    free(*hosts);
    *hosts = NULL;
  }
  return status;
}

/* What two ranks' calls must agree on. It is the header of every message of a collective. */
#ifndef PLAIT_CONTROL_SIGNATURE_H
#define PLAIT_CONTROL_SIGNATURE_H

#include <plait/plait.h>
#include <string.h>

#include "algorithms/collective.h"

enum { PLAIT_SIGNATURE_CUSTOM = 255 };

/* It has no padding, so it is compared as bytes. */
typedef struct {
  uint64_t count;   /* of a flat tensor, of an even block, or of all uneven ones */
  uint32_t number;  /* the low half of the call's number; the first is 1 */
  uint32_t history; /* a hash of all earlier calls */
  uint32_t detail;  /* a hash of uneven counts, and of a custom reduction's whole name */
  DLDataType dtype;
  uint16_t root;
  uint8_t collective;
  uint8_t reduction; /* its type, or PLAIT_SIGNATURE_CUSTOM */
  uint8_t uneven;
  char name[11]; /* the start of a custom reduction's */
} plait_signature;

static inline bool plait_signature_equal(const plait_signature *a, const void *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

typedef struct {
  char text[160];
} plait_call_text;

/* As "allreduce #412". The signature may be a peer's, with any bytes in it. */
plait_call_text plait_signature_title(const plait_signature *signature);
/* As "allreduce #412 of 1001 x float32 with sum". */
plait_call_text plait_signature_describe(const plait_signature *signature);
/* What differs, where the descriptions would not show it; otherwise "". */
const char *plait_signature_hidden_difference(const plait_signature *a, const plait_signature *b);

#endif

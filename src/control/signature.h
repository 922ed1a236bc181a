/* What two ranks' calls must agree on. It is the header of every message of a collective. */
#ifndef PLAIT_CONTROL_SIGNATURE_H
#define PLAIT_CONTROL_SIGNATURE_H

#include <plait/plait.h>
#include <string.h>

#include "algorithms/collective.h"

enum { PLAIT_SIGNATURE_CUSTOM = 255 };

/* Hashes of the lengths of a list's tensors. Two lists disagree if only `order` differs. */
typedef struct {
  uint32_t lengths; /* does not depend on their order; it has PLAIT_LIST_MARK set */
  uint32_t order;
} plait_list_digest;

/* It tells a digest from ASCII text. */
enum { PLAIT_LIST_MARK = 0x80 };

/* It has no padding, so it is compared as bytes. Only calls with lists can differ and yet match. */
typedef struct {
  uint64_t count;   /* of a flat tensor, of an even block, or of all uneven ones */
  uint32_t number;  /* the low half of the call's number; the first is 1 */
  uint32_t history; /* a hash of all earlier calls */
  uint32_t detail;  /* a hash of uneven counts, and of a custom reduction's whole name */
  DLDataType dtype;
  uint16_t root;
  uint8_t collective;
  uint8_t reduction; /* its type, or PLAIT_SIGNATURE_CUSTOM */
  uint8_t uneven : 1;
  uint8_t compression : 7; /* a plait_compression */
  char name[3];            /* the start of a custom reduction's, in ASCII */
  union {
    char more_name[8];
    plait_list_digest list; /* of an allreduce whose tensors are not all equally long */
  };
} plait_signature;

void plait_signature_set_name(plait_signature *signature, const char *name);
/* `starts` has the first element of each tensor, and then the total. It overwrites `more_name`. */
void plait_signature_set_list(plait_signature *signature, const uint64_t *starts, size_t length);

static inline bool plait_signature_has_list(const plait_signature *signature) {
  return signature->list.lengths & PLAIT_LIST_MARK;
}

static inline bool plait_signature_equal(const plait_signature *a, const void *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

/* Whether the calls match if their lists are left aside. */
bool plait_signature_equal_but_for_lists(const plait_signature *a, const plait_signature *b);
/* Whether they match as far as these two show; coll/list_check.h looks beyond a pair of ranks. */
bool plait_signature_matches(const plait_signature *a, const plait_signature *b);

#define PLAIT_LISTS_DISAGREE "; their lists of tensors have the same lengths in a different order"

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

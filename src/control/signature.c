/* Describes signatures, for error messages and the timeline. */
#include "control/signature.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "link.h"
#include "reduce/reducer.h"

_Static_assert(sizeof(plait_signature) == PLAIT_HEADER_BYTES, "a signature fills a header");

static const plait_collective_info *info_of(const plait_signature *signature) {
  static const plait_collective_info unknown = {.name = "an unknown call"};
  return signature->collective < PLAIT_COLLECTIVE_COUNT ? &plait_collectives[signature->collective]
                                                        : &unknown;
}

plait_call_text plait_signature_title(const plait_signature *signature) {
  plait_call_text title;
  (void)snprintf(title.text, sizeof title.text, "%s%s #%" PRIu32, info_of(signature)->name,
                 signature->uneven ? "v" : "", signature->number);
  return title;
}

static void describe_reduction(const plait_signature *signature, char *text, size_t capacity) {
  const char *built_in = plait_reduction_type_name(signature->reduction);
  if (built_in) {
    (void)snprintf(text, capacity, " with %s", built_in);
    return;
  }
  char name[sizeof signature->name + 1] = {0};
  for (size_t i = 0; i < sizeof signature->name && signature->name[i]; i++)
    name[i] = isprint((unsigned char)signature->name[i]) ? signature->name[i] : '?';
  (void)snprintf(text, capacity, " with the custom reduction \"%s%s\"", name,
                 name[sizeof name - 2] ? "..." : "");
}

plait_call_text plait_signature_describe(const plait_signature *signature) {
  const plait_collective_info *info = info_of(signature);
  plait_call_text call = plait_signature_title(signature);
  if (info->in == PLAIT_NO_TENSOR) return call;
  char reduction[48] = "", root[16] = "";
  if (info->reduces) describe_reduction(signature, reduction, sizeof reduction);
  if (info->root_in || info->root_out)
    (void)snprintf(root, sizeof root, ", root %d", signature->root);
  size_t length = strlen(call.text);
  (void)snprintf(call.text + length, sizeof call.text - length, " of %s%" PRIu64 " x %s%s%s",
                 info->in != PLAIT_FLAT && !signature->uneven ? "blocks of " : "", signature->count,
                 plait_dtype_describe(signature->dtype).text, reduction, root);
  return call;
}

const char *plait_signature_hidden_difference(const plait_signature *a, const plait_signature *b) {
  plait_signature shown = *b;
  shown.history = a->history;
  shown.detail = a->detail;
  if (!plait_signature_equal(a, &shown)) return "";
  if (a->history != b->history) return "; an earlier call differed between them";
  if (a->detail == b->detail) return "; their messages differ in length";
  return a->uneven ? "; their lists of counts differ" : "; the names of their reductions differ";
}

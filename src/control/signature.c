/* Describes signatures, for error messages and the timeline. */
#include "control/signature.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "link.h"
#include "reduce/reducer.h"

_Static_assert(sizeof(plait_signature) == PLAIT_HEADER_BYTES, "a signature fills a header");

enum {
  SHORT_NAME = sizeof((plait_signature){0}.name),
  LONG_NAME = SHORT_NAME + sizeof((plait_signature){0}.more_name)
};

void plait_signature_set_name(plait_signature *signature, const char *name) {
  char ascii[LONG_NAME] = {0};
  for (size_t i = 0; i < LONG_NAME && name[i]; i++) ascii[i] = isascii(name[i]) ? name[i] : '?';
  memcpy(signature->name, ascii, SHORT_NAME);
  memcpy(signature->more_name, ascii + SHORT_NAME, sizeof signature->more_name);
}

void plait_signature_set_list(plait_signature *signature, const uint64_t *starts, size_t length) {
  uint64_t lengths = 0, order = 0;
  bool all_equal = true;
  for (size_t i = 0; i < length; i++) {
    uint64_t count = starts[i + 1] - starts[i];
    /* A sum has no order. After only one round of the hash, different lengths with the same total
     * would often have the same sum. */
    lengths += plait_hash(plait_hash(0, count), count);
    order = plait_hash(order, count);
    all_equal &= count == starts[1];
  }
  if (all_equal) return;
  signature->list =
      (plait_list_digest){(uint32_t)(lengths >> 32) | PLAIT_LIST_MARK, (uint32_t)(order >> 32)};
}

/* `detail` stands for the whole name, and a header that passes a list on has a `root`. */
bool plait_signature_equal_but_for_lists(const plait_signature *a, const plait_signature *b) {
  plait_signature same = *b;
  if (a->collective == PLAIT_ALLREDUCE &&
      (plait_signature_has_list(a) || plait_signature_has_list(b))) {
    same.list = a->list;
    same.root = a->root;
  }
  return plait_signature_equal(a, &same);
}

bool plait_signature_matches(const plait_signature *a, const plait_signature *b) {
  return plait_signature_equal_but_for_lists(a, b) &&
         (a->list.lengths != b->list.lengths || a->list.order == b->list.order);
}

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
    const char *form = plait_compression_name(signature->compression);
    (void)snprintf(text, capacity, " with %s%s%s", built_in,
                   signature->compression ? ", compressed to " : "",
                   !signature->compression ? ""
                   : form                  ? form
                                           : "an unknown form");
    return;
  }
  char name[LONG_NAME + 1] = {0};
  size_t room = plait_signature_has_list(signature) ? SHORT_NAME : LONG_NAME;
  memcpy(name, signature->name, SHORT_NAME);
  memcpy(name + SHORT_NAME, signature->more_name, room - SHORT_NAME);
  for (char *letter = name; *letter; letter++)
    if (!isprint((unsigned char)*letter)) *letter = '?';
  (void)snprintf(text, capacity, " with the custom reduction \"%s%s\"", name,
                 strlen(name) == room ? "..." : "");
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
                 info->in != PLAIT_WHOLE_TENSOR && !signature->uneven ? "blocks of " : "",
                 signature->count, plait_dtype_describe(signature->dtype).text, reduction, root);
  return call;
}

const char *plait_signature_hidden_difference(const plait_signature *a, const plait_signature *b) {
  plait_signature shown = *b;
  shown.history = a->history;
  shown.detail = a->detail;
  if (!plait_signature_equal_but_for_lists(a, &shown)) return "";
  if (a->history != b->history) return "; an earlier call differed between them";
  if (a->detail == b->detail)
    return plait_signature_matches(a, b) ? "; their messages differ in length"
                                         : PLAIT_LISTS_DISAGREE;
  return a->uneven ? "; their lists of counts differ" : "; the names of their reductions differ";
}

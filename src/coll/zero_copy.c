/* Claims a call's regions, and remembers which of their bytes peers were told of. */
#include "coll/zero_copy.h"

void plait_zero_copy_begin(plait_zero_copy *zero_copy, plait_regions *regions,
                           const plait_call *call) {
  const plait_view *views[] = {call->in.views, call->out.views};
  for (size_t i = 0; i < PLAIT_LENGTH(views); i++) {
    plait_region *region = views[i] ? plait_regions_find(regions, views[i]->base) : NULL;
    if (!region || !plait_region_claim(region)) continue;
    zero_copy->claims[zero_copy->count].region = region;
    zero_copy->claims[zero_copy->count++].first = NULL;
  }
}

plait_remote_buffer plait_zero_copy_expose(plait_zero_copy *zero_copy, char *span, size_t bytes) {
  for (int32_t i = 0; i < zero_copy->count; i++) {
    __typeof__(*zero_copy->claims) *claim = &zero_copy->claims[i];
    if (!plait_region_holds(claim->region, span, bytes)) continue;
    if (!claim->first || span + bytes > claim->end) claim->end = span + bytes;
    if (!claim->first || span < claim->first) claim->first = span;
    return (plait_remote_buffer){claim->region, span};
  }
  return (plait_remote_buffer){0};
}

void plait_zero_copy_end(plait_zero_copy *zero_copy, bool failed) {
  for (; zero_copy->count > 0; zero_copy->count--) {
    __typeof__(*zero_copy->claims) *claim = &zero_copy->claims[zero_copy->count - 1];
    if (failed && claim->first) plait_region_revoke(claim->region, claim->first, claim->end);
    plait_region_unclaim(claim->region);
  }
}

/* Claims a call's regions, and remembers which of their bytes peers were told of. */
#include "coll/zero_copy.h"

void plait_lending_begin(plait_lending *lending, plait_regions *regions, const plait_call *call) {
  const plait_view *views[] = {call->in.views, call->out.views};
  for (size_t i = 0; i < PLAIT_LENGTH(views); i++) {
    plait_region *region = views[i] ? plait_regions_find(regions, views[i]->base) : NULL;
    if (!region || !plait_region_claim(region)) continue;
    lending->claims[lending->count].region = region;
    lending->claims[lending->count++].first = NULL;
  }
}

plait_remote_buffer plait_lending_take(plait_lending *lending, char *span, size_t bytes) {
  for (int32_t i = 0; i < lending->count; i++) {
    __typeof__(*lending->claims) *claim = &lending->claims[i];
    if (!plait_region_holds(claim->region, span, bytes)) continue;
    if (!claim->first || span + bytes > claim->end) claim->end = span + bytes;
    if (!claim->first || span < claim->first) claim->first = span;
    return (plait_remote_buffer){claim->region, span};
  }
  return (plait_remote_buffer){0};
}

void plait_lending_end(plait_lending *lending, bool failed) {
  for (; lending->count > 0; lending->count--) {
    __typeof__(*lending->claims) *claim = &lending->claims[lending->count - 1];
    if (failed && claim->first) plait_region_revoke(claim->region, claim->first, claim->end);
    plait_region_unclaim(claim->region);
  }
}

/* The names of the instruction sets, and the process's limit for copies. */
#include "base/isa.h"

#include <stddef.h>

const char *const plait_isa_names[] = {"scalar", "neon", "avx2", "avx512", "auto", NULL};

_Atomic plait_isa plait_isa_lowest_limit = PLAIT_ISA_AUTO;

plait_isa plait_isa_choose(plait_isa limit) {
  plait_isa lowest = atomic_load(&plait_isa_lowest_limit);
  while (limit < lowest)
    if (atomic_compare_exchange_weak(&plait_isa_lowest_limit, &lowest, limit)) break;
  return plait_isa_widest(limit);
}

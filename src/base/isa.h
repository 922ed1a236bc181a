/* Chooses the instruction set for the reduction kernels and for the copies of copy.h. It is the
 * widest that the processor has, unless PLAIT_ISA sets a lower limit.
 *
 * Kernels are chosen for each communicator. A copy does not know which communicator it serves, so
 * all copies of a process obey the lowest limit that has been asked for so far. */
#ifndef PLAIT_BASE_ISA_H
#define PLAIT_BASE_ISA_H

#include <stdatomic.h>
#include <stdbool.h>

/* In order of vector width. As a limit, PLAIT_ISA_AUTO allows them all. */
typedef enum {
  PLAIT_ISA_SCALAR,
  PLAIT_ISA_NEON,
  PLAIT_ISA_AVX2,
  PLAIT_ISA_AVX512,
  PLAIT_ISA_AUTO
} plait_isa;

/* The values of PLAIT_ISA, indexed by plait_isa and followed by NULL. */
extern const char *const plait_isa_names[];

static inline const char *plait_isa_name(plait_isa isa) { return plait_isa_names[isa]; }

/* The widest instruction set that this processor has, up to `limit`. */
static inline plait_isa plait_isa_widest(plait_isa limit) {
#if defined(__x86_64__)
  /* The AVX2 kernels also need F16C. Every processor with AVX2 has it, and not every compiler can
   * test for it. */
  if (limit < PLAIT_ISA_AVX2 || !__builtin_cpu_supports("avx2")) return PLAIT_ISA_SCALAR;
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 && limit >= PLAIT_ISA_AVX512 ? PLAIT_ISA_AVX512 : PLAIT_ISA_AVX2;
#elif defined(__aarch64__)
  return limit >= PLAIT_ISA_NEON ? PLAIT_ISA_NEON : PLAIT_ISA_SCALAR;
#else
  (void)limit;
  return PLAIT_ISA_SCALAR;
#endif
}

/* Applies a user's `limit`: restricts this process's copies to it from now on, and returns the
 * instruction set for the caller's kernels. Any thread may call it. */
plait_isa plait_isa_choose(plait_isa limit);

/* The lowest limit that plait_isa_choose has been given. */
extern _Atomic plait_isa plait_isa_lowest_limit;

static inline plait_isa plait_isa_for_copies(void) {
  return plait_isa_widest(atomic_load_explicit(&plait_isa_lowest_limit, memory_order_relaxed));
}

#endif

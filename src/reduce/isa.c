/* Which kernels this processor can run. */
#include "reduce/kernels.h"
#include "reduce/reducer.h"

plait_isa plait_isa_choose(plait_isa limit) {
#if defined(__x86_64__)
  /* Every processor with AVX2 has F16C, which not every compiler can ask about. */
  if (limit < PLAIT_ISA_AVX2 || !__builtin_cpu_supports("avx2")) return PLAIT_ISA_SCALAR;
  bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return wide && limit >= PLAIT_ISA_AVX512 ? PLAIT_ISA_AVX512 : PLAIT_ISA_AVX2;
#elif defined(__aarch64__)
  return limit >= PLAIT_ISA_NEON ? PLAIT_ISA_NEON : PLAIT_ISA_SCALAR;
#else
  (void)limit;
  return PLAIT_ISA_SCALAR;
#endif
}

const plait_kernels *const plait_kernels_by_isa[PLAIT_ISA_AUTO] = {
    [PLAIT_ISA_SCALAR] = &plait_kernels_scalar,
#if defined(__x86_64__)
    [PLAIT_ISA_AVX2] = &plait_kernels_avx2,
    [PLAIT_ISA_AVX512] = &plait_kernels_avx512,
#elif defined(__aarch64__)
    [PLAIT_ISA_NEON] = &plait_kernels_neon,
#endif
};

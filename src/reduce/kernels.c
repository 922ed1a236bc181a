/* Maps each instruction set to its table of kernels. */
#include "reduce/kernels.h"

const plait_kernels *const plait_kernels_by_isa[PLAIT_ISA_AUTO] = {
    [PLAIT_ISA_SCALAR] = &plait_kernels_scalar,
#if defined(__x86_64__)
    [PLAIT_ISA_AVX2] = &plait_kernels_avx2,
    [PLAIT_ISA_AVX512] = &plait_kernels_avx512,
#elif defined(__aarch64__)
    [PLAIT_ISA_NEON] = &plait_kernels_neon,
#endif
};

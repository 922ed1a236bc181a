/* Puts the floating-point unit in its default mode, and back: rounding to nearest, subnormals kept,
 * no traps. Writing the control register is slow, so it is done only where the caller's differs. */
#ifndef PLAIT_REDUCE_FLOAT_MODE_H
#define PLAIT_REDUCE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__) || defined(__aarch64__)

#ifdef __x86_64__
typedef uint32_t plait_float_mode;
/* The low bits of MXCSR record exceptions, and control nothing. */
enum { PLAIT_FLOAT_DEFAULT = 0x1f80, PLAIT_FLOAT_FLAGS = 0x3f };
#define PLAIT_FLOAT_READ(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define PLAIT_FLOAT_WRITE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#else
typedef uint64_t plait_float_mode;
enum { PLAIT_FLOAT_DEFAULT = 0, PLAIT_FLOAT_FLAGS = 0 };
#define PLAIT_FLOAT_READ(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define PLAIT_FLOAT_WRITE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#endif

static inline plait_float_mode plait_float_mode_enter(void) {
  plait_float_mode found, wanted = PLAIT_FLOAT_DEFAULT;
  PLAIT_FLOAT_READ(found);
  if ((found & ~(plait_float_mode)PLAIT_FLOAT_FLAGS) != wanted) PLAIT_FLOAT_WRITE(wanted);
  return found;
}

static inline void plait_float_mode_leave(plait_float_mode found) {
  if ((found & ~(plait_float_mode)PLAIT_FLOAT_FLAGS) != PLAIT_FLOAT_DEFAULT)
    PLAIT_FLOAT_WRITE(found);
}

#else

#include <fenv.h>

typedef fenv_t plait_float_mode;

static inline plait_float_mode plait_float_mode_enter(void) {
  fenv_t found;
  (void)fegetenv(&found);
  (void)fesetenv(FE_DFL_ENV);
  return found;
}

static inline void plait_float_mode_leave(plait_float_mode found) { (void)fesetenv(&found); }

#endif
#endif

/* Stands in for a function that the library calls; wrap.cmake tells the linker. */
#ifndef PLAIT_TESTS_FUZZ_WRAP_H
#define PLAIT_TESTS_FUZZ_WRAP_H

/* A body follows, in which real_NAME is the function itself. */
#define WRAP(type, name, parameters)                       \
  type real_##name parameters __asm__("__real_" #name);    \
  type wrapped_##name parameters __asm__("__wrap_" #name); \
  type wrapped_##name parameters

#endif

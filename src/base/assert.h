/* Invariants. They are checked in debug and sanitizer builds, and leave no code in any other. An
 * assertion is for plait's own faults: what a user or a peer can get wrong is an error instead. */
#ifndef PLAIT_BASE_ASSERT_H
#define PLAIT_BASE_ASSERT_H

#ifdef PLAIT_ASSERTS_ON
#undef NDEBUG /* CMake sets it in an optimised build with a sanitizer too */
#include <assert.h>
#define PLAIT_ASSERT(condition) assert(condition)
#else
/* The condition is still compiled, so that it cannot go stale, but it is not evaluated. With
 * sizeof instead, clang would warn of every function that only assertions call. */
#define PLAIT_ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif

/* Lets Criterion start under ThreadSanitizer. Criterion maps its arenas at 0x200000000000 plus a
 * number of 16 MiB steps that it draws with rand_r, and nearly all of those addresses are the
 * sanitizer's. This rand_r draws only from a range that the sanitizer leaves to the program. */
#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
enum { FIRST_STEP = 0x350000, STEPS = 0x4000 };

__attribute__((visibility("default"))) int rand_r(unsigned *seed) {
  return FIRST_STEP + (int)(++*seed % STEPS);
}

/* By default every process that ends with a thread sleeps for a second. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__tsan_default_options(void) {
  return "atexit_sleep_ms=0";
}
#endif

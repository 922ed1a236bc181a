/* Checks a refusal's status, and that its message names the cause. */
#ifndef PLAIT_TESTS_TENSOR_REFUSAL_H
#define PLAIT_TESTS_TENSOR_REFUSAL_H

#include <criterion/criterion.h>
#include <string.h>

#include "base/error.h"

#define expect_refusal(call, status, words) \
  check_refusal((plait_error_set("nothing"), (call)), status, words, __LINE__)

static inline void check_refusal(plait_status got, plait_status wanted, const char *words,
                                 int line) {
  cr_expect(got == wanted && strstr(plait_last_error(), words), "line %d: %s, \"%s\"", line,
            plait_status_name(got), plait_last_error());
}

#endif

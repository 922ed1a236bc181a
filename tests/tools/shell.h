/* Runs programs as a user would, from a shell. */
#ifndef PLAIT_TESTS_TOOLS_SHELL_H
#define PLAIT_TESTS_TOOLS_SHELL_H

#include <criterion/criterion.h>

/* Runs bash in a new folder, with the built programs on its PATH, for 60 seconds at most. It must
 * exit with this status, and all its output, as one text, must match each of the extended regular
 * expressions that follow. A script can call `await COMMAND...` to wait until that succeeds. */
#define EXPECT_SHELL(script, status, ...) \
  expect_shell(script, status, (const char *const[]){__VA_ARGS__, NULL})
void expect_shell(const char *script, int status, const char *const *patterns);

#endif

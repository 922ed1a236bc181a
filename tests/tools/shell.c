/* The script travels in the environment, so that it needs no quoting. */
#include "shell.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

static const char command[] =
    "exec 2>&1 </dev/null; folder=$(mktemp -d) && cd \"$folder\" || exit;"
    "export LC_ALL=C PATH=\"$BUILD:$BUILD/examples:$BUILD/tests:$PATH\";"
    "timeout -k 5 60 bash -c 'await() { until \"$@\"; do sleep 0.01; done; }; export -f await;'"
    "\"$SCRIPT\"; status=$?; rm -rf \"$folder\"; exit $status";

typedef struct {
  int status;
  char text[1 << 16]; /* the start of both output streams */
} shell_result;

static const shell_result *shell(const char *script) {
  static shell_result result;
  cr_assert(setenv("BUILD", PLAIT_BUILD_DIR, 1) == 0 && setenv("SCRIPT", script, 1) == 0);
  FILE *output = popen(command, "r");
  cr_assert_not_null(output);
  result.text[fread(result.text, 1, sizeof result.text - 1, output)] = '\0';
  while (fgetc(output) != EOF) continue;
  int status = pclose(output);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return &result;
}

void expect_shell(const char *script, int status, const char *const *patterns) {
  const shell_result *result = shell(script);
  cr_expect_eq(result->status, status, "status %d, not %d, from %s\n%s", result->status, status,
               script, result->text);
  for (; *patterns; patterns++) {
    regex_t pattern;
    cr_assert_eq(regcomp(&pattern, *patterns, REG_EXTENDED | REG_NOSUB), 0);
    cr_expect_eq(regexec(&pattern, result->text, 0, NULL, 0), 0, "no /%s/ from %s\n%s", *patterns,
                 script, result->text);
    regfree(&pattern);
  }
}

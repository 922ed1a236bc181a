/* The linker's --wrap, for a shared library that is loaded already. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_REDIRECT_H
#define PLAIT_TESTS_FAULTS_STARTUP_REDIRECT_H

typedef struct {
  const char *name;
  void (*wrapper)(void);
} redirection;

/* Sends the calls of every library with `library` in its path to the wrappers, whose list ends with
 * a NULL name. Unlike a malloc of the test's own, this also works under a sanitizer. */
void redirect_calls(const char *library, const redirection *list);

#endif

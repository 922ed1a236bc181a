/* Starts plait's own threads. */
#ifndef PLAIT_BASE_THREAD_H
#define PLAIT_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* As pthread_create. The thread blocks every signal, since those are for the program's threads. */
static inline int plait_thread_create(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int code = pthread_create(thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return code;
}

#endif

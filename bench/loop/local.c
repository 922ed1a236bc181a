/* Copies a tensor, or reads and writes back each of its bytes: the least that an allreduce does. */
#include "local.h"

#include <string.h>

/* The compiler can't know that it changes nothing. */
static volatile char zero;

__attribute__((always_inline)) static inline void rewrite(char *data, size_t bytes) {
  char mask = zero;
  for (size_t i = 0; i < bytes; i++) data[i] ^= mask;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void rewrite_avx2(char *data, size_t bytes) {
  rewrite(data, bytes);
}
#endif

void local_run(const bench_call *call) {
  if (call->operation == MEMCPY) memcpy(call->out.data, call->in.data, call->in.bytes);
#ifdef __x86_64__
  else if (__builtin_cpu_supports("avx2"))
    rewrite_avx2(call->in.data, call->in.bytes);
#endif
  else
    rewrite(call->in.data, call->in.bytes);
}

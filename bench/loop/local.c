/* Copies a tensor, or reads and writes back each of its bytes: the least that an allreduce does. */
#include "local.h"

#include <string.h>

/* Volatile, so that the compiler can't remove a loop that changes no byte. */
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

static void rewrite_row(char *data, size_t bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    rewrite_avx2(data, bytes);
    return;
  }
#endif
  rewrite(data, bytes);
}

void local_run(const bench_call *call) {
  size_t row = call->gap ? ROW_BYTES : call->in.bytes;
  for (size_t done = 0; done < call->in.bytes; done += row) {
    size_t at = call_position(call, done);
    if (call->operation == MEMCPY)
      memcpy(call->out.data + at, call->in.data + at, row);
    else
      rewrite_row(call->in.data + at, row);
  }
}

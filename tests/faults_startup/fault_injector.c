/* A wrapper for each function that can fail, with the failure that it would give. */
#include "faults_startup/fault_injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

#include "base/common.h"
#include "faults_startup/loader/redirect.h"
#include "fuzz/wrap.h"
#include "support/ranks.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static fault_record *armed, *struck;
static bool counting;
static void *blocks[4096];
static int block_count, call_count;

void fault_injector_start(fault_record *record) {
  call_count = 0;
  armed = record;
  counting = true;
}

int fault_injector_stop(void) {
  pthread_mutex_lock(&lock);
  armed = NULL;
  counting = false;
  pthread_mutex_unlock(&lock);
  return block_count;
}

static bool add_fault(fault_record *record, const char *name) {
  /* Far behind the last fault, all calls are known, and tens of thousands of stacks are slow. */
  if (++call_count + 4000 < record->calls_before) return false;
  /* OpenSSL comes to each of its calls by hundreds of ways. */
  void *frames[12];
  int depth = backtrace(frames, record->in_openssl ? 7 : PLAIT_LENGTH(frames));
  uint64_t stack = plait_hash_bytes(0, frames, (size_t)depth * sizeof *frames);
  uint64_t *place = &record->stacks[stack % MAX_FAULTS];
  while (*place && *place != stack)
    place = &record->stacks[(size_t)(place + 1 - record->stacks) % MAX_FAULTS];
  if (*place) return false;
  if (++record->seen == MAX_FAULTS) abort();
  *place = stack;
  if (record->stride > 1 && record->seen % record->stride != 0) return false;
  record->count++;
  record->calls_before = call_count;
  size_t used = (size_t)snprintf(record->last, sizeof record->last, "%s from", name);
  const void *object = NULL;
  for (int i = 2; i < depth && used < sizeof record->last; i++) {
    Dl_info caller;
    if (!dladdr(frames[i], &caller)) break;
    used += (size_t)snprintf(record->last + used, sizeof record->last - used, " %s+%tx",
                             caller.dli_fbase == object ? "" : basename(caller.dli_fname),
                             (char *)frames[i] - 1 - (char *)caller.dli_fbase);
    object = caller.dli_fbase;
  }
  return true;
}

static bool should_fail(bool in_openssl, const char *name, int code) {
  pthread_mutex_lock(&lock);
  if (armed && armed->rendezvous_only && strcmp(name, "uv_loop_init") == 0) armed = NULL;
  bool fails = armed && armed->in_openssl == in_openssl && add_fault(armed, name);
  if (fails) {
    struck = armed;
    armed = NULL;
  }
  pthread_mutex_unlock(&lock);
  if (fails) errno = code;
  return fails;
}

bool fault_injector_fails(const char *name, int code) { return should_fail(false, name, code); }

static void *note_block(void *block) {
  pthread_mutex_lock(&lock);
  if (block && counting) {
    if (block_count == PLAIT_LENGTH(blocks)) abort();
    blocks[block_count++] = block;
  }
  pthread_mutex_unlock(&lock);
  return block;
}

static void forget_block(const void *block) {
  pthread_mutex_lock(&lock);
  for (int i = 0; i < block_count; i++)
    if (blocks[i] == block) blocks[i] = blocks[--block_count];
  pthread_mutex_unlock(&lock);
}

WRAP(void, free, (void *block)) {
  forget_block(block);
  real_free(block);
}

WRAP(void *, realloc, (void *block, size_t size)) {
  if (fault_injector_fails("realloc", ENOMEM)) return NULL;
  forget_block(block);
  return note_block(real_realloc(block, size));
}

#define ALLOCATOR_WRAP(type, name, parameters, arguments)                                  \
  WRAP(type, name, parameters) {                                                           \
    return fault_injector_fails(#name, ENOMEM) ? NULL : note_block(real_##name arguments); \
  }

#define FAILING_WRAP(type, name, failure, code, parameters, arguments)            \
  WRAP(type, name, parameters) {                                                  \
    return fault_injector_fails(#name, code) ? (failure) : real_##name arguments; \
  }

/* clang-format off */
ALLOCATOR_WRAP(void *, malloc, (size_t a), (a))
ALLOCATOR_WRAP(void *, calloc, (size_t a, size_t b), (a, b))
ALLOCATOR_WRAP(void *, aligned_alloc, (size_t a, size_t b), (a, b))
ALLOCATOR_WRAP(char *, strdup, (const char *a), (a))
ALLOCATOR_WRAP(char *, strndup, (const char *a, size_t b), (a, b))

FAILING_WRAP(int, socket, -1, EMFILE, (int a, int b, int c), (a, b, c))
FAILING_WRAP(int, bind, -1, EACCES, (int a, void *b, socklen_t c), (a, b, c))
FAILING_WRAP(int, listen, -1, ENOBUFS, (int a, int b), (a, b))
FAILING_WRAP(int, connect, -1, ENOBUFS, (int a, void *b, socklen_t c), (a, b, c))
FAILING_WRAP(int, accept4, -1, EMFILE, (int a, void *b, void *c, int d), (a, b, c, d))
FAILING_WRAP(int, getpeername, -1, ENOBUFS, (int a, void *b, void *c), (a, b, c))
FAILING_WRAP(int, getsockname, -1, ENOBUFS, (int a, void *b, void *c), (a, b, c))
FAILING_WRAP(int, getsockopt, -1, ENOBUFS, (int a, int b, int c, void *d, void *e), (a, b, c, d, e))
FAILING_WRAP(int, setsockopt, -1, ENOBUFS, (int a, int b, int c, void *d, socklen_t e), (a, b, c, d, e))
FAILING_WRAP(ssize_t, send, -1, ENOBUFS, (int a, void *b, size_t c, int d), (a, b, c, d))
FAILING_WRAP(ssize_t, recv, -1, ENOMEM, (int a, void *b, size_t c, int d), (a, b, c, d))
FAILING_WRAP(ssize_t, sendmsg, -1, ENOBUFS, (int a, void *b, int c), (a, b, c))
FAILING_WRAP(ssize_t, recvmsg, -1, ENOMEM, (int a, void *b, int c), (a, b, c))
FAILING_WRAP(int, poll, -1, ENOMEM, (void *a, nfds_t b, int c), (a, b, c))
FAILING_WRAP(int, ppoll, -1, ENOMEM, (void *a, nfds_t b, void *c, void *d), (a, b, c, d))
FAILING_WRAP(int, getifaddrs, -1, ENOBUFS, (void *a), (a))
FAILING_WRAP(int, getaddrinfo, EAI_MEMORY, ENOMEM, (void *a, void *b, void *c, void *d), (a, b, c, d))
FAILING_WRAP(int, gethostname, -1, ENAMETOOLONG, (char *a, size_t b), (a, b))
FAILING_WRAP(int, getentropy, -1, EIO, (void *a, size_t b), (a, b))
FAILING_WRAP(void *, newlocale, NULL, ENOMEM, (int a, void *b, void *c), (a, b, c))
FAILING_WRAP(int, eventfd, -1, EMFILE, (unsigned a, int b), (a, b))
FAILING_WRAP(int, epoll_create1, -1, EMFILE, (int a), (a))
FAILING_WRAP(int, epoll_ctl, -1, ENOSPC, (int a, int b, int c, void *d), (a, b, c, d))
FAILING_WRAP(int, pipe2, -1, EMFILE, (int *a, int b), (a, b))
FAILING_WRAP(int, memfd_create, -1, EMFILE, (char *a, unsigned b), (a, b))
FAILING_WRAP(int, pthread_create, EAGAIN, EAGAIN, (void *a, void *b, void *(*c)(void *), void *d), (a, b, c, d))
FAILING_WRAP(int, madvise, -1, ENOMEM, (void *a, size_t b, int c), (a, b, c))
FAILING_WRAP(ssize_t, read, -1, EIO, (int a, void *b, size_t c), (a, b, c))
FAILING_WRAP(ssize_t, write, -1, ENOSPC, (int a, void *b, size_t c), (a, b, c))
FAILING_WRAP(size_t, fread, 0, ENOMEM, (void *a, size_t b, size_t c, void *d), (a, b, c, d))
FAILING_WRAP(ssize_t, getdelim, -1, ENOMEM, (char **a, size_t *b, int c, void *d), (a, b, c, d))
FAILING_WRAP(int, shutdown, -1, ENOTCONN, (int a, int b), (a, b))
FAILING_WRAP(int, unlinkat, -1, EIO, (int a, char *b, int c), (a, b, c))
FAILING_WRAP(int, atexit, -1, ENOMEM, (void (*a)(void)), (a))
FAILING_WRAP(int, pthread_atfork, ENOMEM, ENOMEM, (void (*a)(void), void (*b)(void), void (*c)(void)), (a, b, c))
FAILING_WRAP(int, flock, -1, ENOLCK, (int a, int b), (a, b))
FAILING_WRAP(int, renameat, -1, ENOSPC, (int a, char *b, int c, char *d), (a, b, c, d))

/* These have a second name, which a build that sets _FILE_OFFSET_BITS calls. */
FAILING_WRAP(void *, mmap, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
FAILING_WRAP(void *, mmap64, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
FAILING_WRAP(int, ftruncate, -1, EFBIG, (int a, off_t b), (a, b))
FAILING_WRAP(int, ftruncate64, -1, EFBIG, (int a, off_t b), (a, b))
FAILING_WRAP(ssize_t, pread, -1, EIO, (int a, void *b, size_t c, off_t d), (a, b, c, d))
FAILING_WRAP(ssize_t, pread64, -1, EIO, (int a, void *b, size_t c, off_t d), (a, b, c, d))
FAILING_WRAP(ssize_t, pwrite, -1, ENOSPC, (int a, void *b, size_t c, off_t d), (a, b, c, d))
FAILING_WRAP(ssize_t, pwrite64, -1, ENOSPC, (int a, void *b, size_t c, off_t d), (a, b, c, d))
FAILING_WRAP(int, fstat, -1, ENOMEM, (int a, void *b), (a, b))
FAILING_WRAP(int, fstat64, -1, ENOMEM, (int a, void *b), (a, b))
FAILING_WRAP(int, stat, -1, ENOMEM, (char *a, void *b), (a, b))
FAILING_WRAP(int, stat64, -1, ENOMEM, (char *a, void *b), (a, b))
FAILING_WRAP(void *, fopen, NULL, EMFILE, (char *a, char *b), (a, b))
FAILING_WRAP(void *, fopen64, NULL, EMFILE, (char *a, char *b), (a, b))
/* Linux passes an optional last argument as it does a fixed one. */
FAILING_WRAP(int, open, -1, EMFILE, (char *a, int b, int c), (a, b, c))
FAILING_WRAP(int, open64, -1, EMFILE, (char *a, int b, int c), (a, b, c))
FAILING_WRAP(int, openat, -1, EMFILE, (int a, char *b, int c, int d), (a, b, c, d))
FAILING_WRAP(int, openat64, -1, EMFILE, (int a, char *b, int c, int d), (a, b, c, d))
FAILING_WRAP(int, fcntl, -1, EMFILE, (int a, int b, long c), (a, b, c))
FAILING_WRAP(int, fcntl64, -1, EMFILE, (int a, int b, long c), (a, b, c))
FAILING_WRAP(int, ioctl, -1, ENOTTY, (int a, unsigned long b, void *c), (a, b, c))

FAILING_WRAP(int, uv_loop_init, UV_EMFILE, 0, (void *a), (a))
FAILING_WRAP(int, uv_async_init, UV_EMFILE, 0, (void *a, void *b, uv_async_cb c), (a, b, c))
FAILING_WRAP(int, uv_poll_init, UV_ENOMEM, 0, (void *a, void *b, int c), (a, b, c))

#ifdef PLAIT_HAVE_OPENSSL
FAILING_WRAP(int, OPENSSL_init_crypto, 0, 0, (uint64_t a, void *b), (a, b))
FAILING_WRAP(void *, SSL_CTX_new, NULL, 0, (void *a), (a))
FAILING_WRAP(void *, SSL_new, NULL, 0, (void *a), (a))
FAILING_WRAP(void *, SSL_SESSION_new, NULL, 0, (void), ())
FAILING_WRAP(void *, BIO_meth_new, NULL, 0, (int a, char *b), (a, b))
FAILING_WRAP(void *, BIO_new, NULL, 0, (void *a), (a))
#endif
/* clang-format on */

/* ---- Inside the libraries ---- */

#define OPENSSL_CALL(type, name, failure, parameters, arguments)                 \
  static type openssl_##name parameters {                                        \
    return should_fail(true, #name, ENOMEM) ? (failure) : real_##name arguments; \
  }

/* clang-format off */
OPENSSL_CALL(void *, malloc, NULL, (size_t a), (a))
OPENSSL_CALL(void *, realloc, NULL, (void *a, size_t b), (a, b))
OPENSSL_CALL(void *, fopen, NULL, (char *a, char *b), (a, b))
OPENSSL_CALL(int, getentropy, -1, (void *a, size_t b), (a, b))
/* clang-format on */

/* The rank ends as a success, and its peer must still get a clean error. */
static void end_as_listed(void) {
  struck->fatal++;
  struck->failed++;
  _exit(EXIT_SUCCESS);
}

static void on_crash(int number) {
  void *frames[8];
  Dl_info caller;
  for (int i = backtrace(frames, PLAIT_LENGTH(frames)); struck && i-- > 0;)
    if (dladdr(frames[i], &caller) && caller.dli_sname &&
        strcmp(caller.dli_sname, "CONF_modules_load") == 0)
      end_as_listed();
  signal(number, SIG_DFL);
}

static void libuv_aborts(void) {
  CHECK_THAT(struck, "libuv aborts with no fault");
  const char *cause = struck->last;
  bool listed = strstr(cause, "realloc from") || strstr(cause, "epoll_ctl from") ||
                strstr(cause, "pipe2 from");
  CHECK_THAT(listed && strstr(cause, "libuv"), "libuv aborts after %s", cause);
  end_as_listed();
}

#define TO(prefix, name) \
  { #name, (void (*)(void))prefix##_##name }

void fault_injector_prepare(const fault_record *record) {
  static const redirection calls[] = {TO(wrapped, malloc),
                                      TO(wrapped, calloc),
                                      TO(wrapped, realloc),
                                      TO(wrapped, free),
                                      TO(wrapped, epoll_create1),
                                      TO(wrapped, epoll_ctl),
                                      TO(wrapped, pipe2),
                                      TO(wrapped, eventfd),
                                      TO(wrapped, ioctl),
                                      TO(wrapped, fcntl64),
                                      {0}};
  static const redirection openssl_calls[] = {
      TO(openssl, malloc), TO(openssl, realloc), TO(openssl, fopen), TO(openssl, getentropy), {0}};
  backtrace(&(void *){0}, 1); /* the first one loads a library */
  redirect_calls("/libuv", calls);
  redirect_calls("/libuv", (redirection[]){{"abort", libuv_aborts}, {0}});
  redirect_calls("/libhiredis", calls);
  if (!record->in_openssl) return;
  redirect_calls("/libcrypto", openssl_calls);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash}, NULL);
}

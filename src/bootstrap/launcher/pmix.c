/* Exchanges rank infos through PMIx, as Open MPI's mpirun and Slurm's pmix plugin offer it. The
 * library is loaded only when a launcher calls for it. */
#include "bootstrap/exchange.h"

#ifdef PLAIT_HAVE_PMIX

#include <dlfcn.h>
#include <errno.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mutex.h"
#include "net/deadline.h"
#include "os/poll.h"

#define PMIX_FUNCTIONS(X) X(Init) X(Finalize) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string)

/* The launcher has one session with a process, which an MPI library may join before or after
 * plait, and ends the job if a process leaves without finishing it. So it lasts until exit. */
static struct {
  plait_mutex lock; /* held from open to close */
  pid_t owner;      /* 0 before the first use */
  bool broken;      /* a fence is outstanding */
  unsigned rounds;
  pmix_proc_t self;
  /* What an outstanding fence uses, on PMIx's thread. */
  pmix_proc_t everyone;
  pmix_info_t collect;
  plait_mutex wakeup_lock;
  int wakeup; /* -1 once nobody waits */
  _Atomic pmix_status_t outcome;
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
  PMIX_FUNCTIONS(DECLARE)
#undef DECLARE
} session = {.lock = PLAIT_MUTEX_INITIALIZER, .wakeup_lock = PLAIT_MUTEX_INITIALIZER};

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
} pmix_exchange;

static plait_status check(pmix_status_t code, const char *call) {
  if (code == PMIX_SUCCESS) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_SYSTEM, "the launcher's PMIx_%s failed: %s", call,
                    session.Error_string(code));
}

static void on_fence(pmix_status_t code, void *unused) {
  (void)unused;
  session.outcome = code;
  plait_mutex_lock(&session.wakeup_lock);
  if (session.wakeup >= 0) plait_os_wakeup_signal(session.wakeup);
  plait_mutex_unlock(&session.wakeup_lock);
}

static plait_status check_fence(pmix_status_t code) {
  return code == PMIX_OPERATION_SUCCEEDED ? PLAIT_OK : check(code, "Fence");
}

static plait_status await_fence(const plait_settings *settings) {
  pmix_status_t code = session.Fence_nb(&session.everyone, 1, &session.collect, 1, on_fence, NULL);
  if (code != PMIX_SUCCESS) return check_fence(code);
  plait_deadline deadline = plait_deadline_start(settings, settings->timeout);
  plait_status status = plait_deadline_wait_for(&deadline, session.wakeup, POLLIN);
  session.broken = status != PLAIT_OK;
  if (status == PLAIT_ERR_TIMEOUT)
    plait_error_set(
        "start-up timed out (PLAIT_TIMEOUT): not every rank came, and the launcher's "
        "PMIx does not say which");
  return session.broken ? status : check_fence(session.outcome);
}

static plait_status fence(const plait_settings *settings) {
  PLAIT_ASSERT(plait_mutex_is_held(&session.lock) && !session.broken);
  session.wakeup = plait_os_wakeup_create();
  if (session.wakeup < 0) return plait_fail_system(errno, "cannot make a wake-up descriptor");
  plait_status status = await_fence(settings);
  plait_mutex_lock(&session.wakeup_lock);
  close(session.wakeup);
  session.wakeup = -1;
  plait_mutex_unlock(&session.wakeup_lock);
  return status;
}

static plait_status fetch(const char *key, int32_t rank, plait_rank_info *info) {
  pmix_proc_t owner = session.self;
  owner.rank = (pmix_rank_t)rank;
  pmix_value_t *value = NULL;
  plait_status status = check(session.Get(&owner, key, NULL, 0, &value), "Get");
  if (status != PLAIT_OK) return status;
  bool is_bytes = value->type == PMIX_BYTE_OBJECT;
  if (!is_bytes || !plait_rank_info_parse(value->data.bo.bytes,
                                          PLAIT_MIN(value->data.bo.size, sizeof *info), info))
    info->rank = -1;
  /* PMIX_VALUE_RELEASE would do this, but needs the library at link time. */
  if (is_bytes) free(value->data.bo.bytes);
  free(value);
  return PLAIT_OK;
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  pmix_key_t key;
  (void)snprintf(key, sizeof key, "plait.%u", session.rounds++);
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, sizeof *mine}};
  plait_status status = check(session.Put(PMIX_GLOBAL, key, &value), "Put");
  if (status == PLAIT_OK) status = check(session.Commit(), "Commit");
  if (status == PLAIT_OK)
    status = fence(PLAIT_CONTAINER(exchange, pmix_exchange, exchange)->settings);
  for (int32_t rank = 0; rank < mine->size && status == PLAIT_OK; rank++)
    status = fetch(key, rank, &all[rank]);
  return status;
}

static void finalize_session(void) {
  if (session.owner == getpid() && !session.broken) session.Finalize(NULL, 0);
}

static plait_status start_session(void) {
  /* Global, since PMIx's own plugins look for its symbols there. It is never unloaded. */
  void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
  bool whole = library;
#define LOAD(name) whole = whole && (*(void **)&session.name = dlsym(library, "PMIx_" #name));
  PMIX_FUNCTIONS(LOAD)
#undef LOAD
  if (!whole) return plait_fail(PLAIT_ERR_UNSUPPORTED, "cannot load PMIx: %s", dlerror());
  if (check(session.Init(&session.self, NULL, 0), "Init") != PLAIT_OK) return PLAIT_ERR_UNSUPPORTED;
  if (atexit(finalize_session) != 0) {
    session.Finalize(NULL, 0);
    return plait_fail_memory("an exit handler");
  }
  session.owner = getpid();
  session.everyone = session.self;
  session.everyone.rank = PMIX_RANK_WILDCARD;
  session.collect =
      (pmix_info_t){.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
  return PLAIT_OK;
}

static void close_exchange(plait_exchange *exchange) {
  plait_mutex_unlock(&session.lock);
  free(PLAIT_CONTAINER(exchange, pmix_exchange, exchange));
}

plait_status plait_pmix_exchange_open(const plait_settings *settings, plait_exchange **exchange) {
  pmix_exchange *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (pmix_exchange){{.allgather = allgather, .close = close_exchange}, settings};
  plait_mutex_lock(&session.lock);
  plait_status status = session.owner ? PLAIT_OK : start_session();
  if (status == PLAIT_OK && (session.broken || session.owner != getpid()))
    status = plait_fail(PLAIT_ERR_UNSUPPORTED,
                        "PMIx cannot be used after a failed start-up, or in a forked child");
  if (status == PLAIT_OK)
    *exchange = &self->exchange;
  else
    close_exchange(&self->exchange);
  return status;
}

#else

plait_status plait_pmix_exchange_open(const plait_settings *settings, plait_exchange **exchange) {
  (void)settings, (void)exchange;
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "plait was built without PMIx's headers");
}

#endif

/* A client of PMIx, and an exchange of rank infos through it.
 *
 * The library is loaded and initialised for one start-up only, and then finalised and unloaded, for
 * the sake of an MPI library that starts later. Open MPI 5 aborts if it finds PMIx initialised, and
 * an Open MPI that brings a PMIx of its own would be linked with the loaded one instead. The
 * exception is a PMIx that cannot connect twice; see must_stay_connected. */
#include "bootstrap/launcher/pmix.h"

#ifdef PLAIT_HAVE_PMIX

#include <dlfcn.h>
#include <errno.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/mutex.h"
#include "bootstrap/launcher/session_marker.h"
#include "net/deadline.h"
#include "os/poll.h"

#define PMIX_FUNCTIONS(X) \
  X(Initialized)          \
  X(Init) X(Finalize) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string) X(Get_version)

enum { MAX_LISTED_RANKS = 256 };

struct plait_pmix_client {
  void *library;
  pmix_proc_t self;
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
  PMIX_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* PMIx counts its users, but one thread must not initialise it while another finalises it. */
static plait_mutex connect_lock = PLAIT_MUTEX_INITIALIZER;

/* A client that stays until exit, since the launcher ends the job if it is never finalised. */
static struct {
  plait_pmix_client client;
  _Atomic pid_t owner; /* 0 if there is none */
} lasting;

/* What the exchanges of this process share. */
static struct {
  plait_mutex lock;    /* held from open to close */
  _Atomic bool broken; /* a fence is outstanding or there is no server: it cannot be finalised */
  char first_job_id[2 * PLAIT_JOB_ID_BYTES + 1]; /* empty until the first round has succeeded */
  unsigned rounds;
  bool marked_until_exit;
  /* Under connect_lock. Whether another library had initialised PMIx when plait first connected. */
  bool has_connected, joined_mpi;
  /* What an outstanding fence uses, on PMIx's thread. */
  pmix_info_t collect;
  plait_mutex wakeup_lock;
  int wakeup; /* -1 once nobody waits */
  _Atomic pmix_status_t outcome;
} session = {.lock = PLAIT_MUTEX_INITIALIZER, .wakeup_lock = PLAIT_MUTEX_INITIALIZER};

/* The ranks of the current fence, which may stay outstanding. */
static pmix_proc_t everyone[MAX_LISTED_RANKS];

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_pmix_client *client;
  const char *job;
  int32_t rank, size;
  bool needs_marker;
  int marker; /* or -1 */
} pmix_exchange;

static plait_status check(const plait_pmix_client *client, pmix_status_t code, const char *call) {
  if (code == PMIX_SUCCESS) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_SYSTEM, "the launcher's PMIx_%s failed: %s", call,
                    client->Error_string(code));
}

static pmix_status_t get(const plait_pmix_client *client, pmix_rank_t rank, const char *key,
                         const pmix_info_t *option, pmix_value_t **value) {
  pmix_proc_t owner = client->self;
  owner.rank = rank;
  return client->Get(&owner, key, option, option != NULL, value);
}

/* PMIX_VALUE_RELEASE would do this, but needs the library at link time. */
static void free_value(pmix_value_t *value) {
  if (value->type == PMIX_BYTE_OBJECT) free(value->data.bo.bytes);
  free(value);
}

/* ---- The client ---- */

static plait_status load(plait_pmix_client *client) {
  /* Global, since PMIx's own plugins look for its symbols there. */
  client->library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
  bool whole = client->library;
#define LOAD(name) \
  whole = whole && (*(void **)&client->name = dlsym(client->library, "PMIx_" #name));
  PMIX_FUNCTIONS(LOAD)
#undef LOAD
  if (whole) return PLAIT_OK;
  plait_error_set("cannot load PMIx: %s", dlerror());
  if (client->library) dlclose(client->library);
  return PLAIT_ERR_UNSUPPORTED;
}

/* After a failure the library stays loaded, since it may have left a thread running. */
static plait_status initialize(plait_pmix_client *client) {
  if (!session.has_connected) session.joined_mpi = client->Initialized();
  session.has_connected = true;
  pmix_status_t code = client->Init(&client->self, NULL, 0);
  if (check(client, code, "Init") == PLAIT_OK) return PLAIT_OK;
  /* With no server it has made itself a job of one, and PMIx 4 would crash in finalising that. */
  if (code == PMIX_ERR_UNREACH) session.broken = true;
  return PLAIT_ERR_UNSUPPORTED;
}

static plait_status get_size(const plait_pmix_client *client, int32_t *size) {
  pmix_value_t *value = NULL;
  plait_status status =
      check(client, get(client, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, NULL, &value), "Get");
  if (status != PLAIT_OK) return status;
  *size = value->type == PMIX_UINT32 ? (int32_t)PLAIT_MIN(value->data.uint32, INT32_MAX) : 0;
  free_value(value);
  if (client->self.rank < (uint32_t)*size) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher's PMIx calls this process rank %u of %d",
                    client->self.rank, *size);
}

plait_status plait_pmix_connect(plait_pmix_client **connected, int32_t *rank, int32_t *size) {
  if (session.broken || (lasting.owner && lasting.owner != getpid()))
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "PMIx cannot be used after a failed start-up, or in a forked child");
  if (!plait_variable("PMIX_NAMESPACE"))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher gave no PMIX_NAMESPACE");
  plait_pmix_client *client = malloc(sizeof *client);
  if (!client) return plait_fail_memory("the rendezvous");
  plait_mutex_lock(&connect_lock);
  plait_status status = load(client);
  if (status == PLAIT_OK) status = initialize(client);
  plait_mutex_unlock(&connect_lock);
  if (status != PLAIT_OK) {
    free(client);
    return status;
  }
  status = get_size(client, size);
  *rank = (int32_t)client->self.rank;
  if (status == PLAIT_OK)
    *connected = client;
  else
    plait_pmix_disconnect(client);
  return status;
}

/* Before version 5, a library reads the job's description from its server's shared memory, to which
 * only the first connection of a rank gets access. An MPI library that starts later needs that.
 * Open MPI 4's mpirun may miscount its ranks after one has disconnected, with any version. */
static bool must_stay_connected(const plait_pmix_client *client) {
  if (plait_variable("OMPI_MCA_orte_hnp_uri")) return true;
  if (!plait_variable("PMIX_DSTORE_21_BASE_PATH") && !plait_variable("PMIX_DSTORE_ESH_BASE_PATH"))
    return false;
  const char *version = client->Get_version();
  return strtol(version + strcspn(version, "0123456789"), NULL, 10) < 5;
}

static void finalize_at_exit(void) {
  if (lasting.owner == getpid() && !session.broken) lasting.client.Finalize(NULL, 0);
}

void plait_pmix_disconnect(plait_pmix_client *client) {
  if (!client) return;
  plait_mutex_lock(&connect_lock);
  if (!lasting.owner && must_stay_connected(client) && atexit(finalize_at_exit) == 0) {
    lasting.client = *client;
    lasting.owner = getpid();
  } else if (!session.broken) {
    client->Finalize(NULL, 0);
    dlclose(client->library);
  }
  plait_mutex_unlock(&connect_lock);
  free(client);
}

/* ---- The exchange ---- */

static void on_fence(pmix_status_t code, void *unused) {
  (void)unused;
  session.outcome = code;
  plait_mutex_lock(&session.wakeup_lock);
  if (session.wakeup >= 0) plait_os_wakeup_signal(session.wakeup);
  plait_mutex_unlock(&session.wakeup_lock);
}

static plait_status check_fence(const plait_pmix_client *client, pmix_status_t code) {
  return code == PMIX_OPERATION_SUCCEEDED ? PLAIT_OK : check(client, code, "Fence");
}

/* A server can mistake a client's orderly exit for a death. From then on it ends a fence of "all
 * ranks" without that rank, but still honours a list. A large job's list would cost too much. */
static size_t list_everyone(const pmix_exchange *self) {
  bool lists = self->size <= MAX_LISTED_RANKS;
  size_t count = lists ? (size_t)self->size : 1;
  for (size_t i = 0; i < count; i++) {
    everyone[i] = self->client->self;
    everyone[i].rank = lists ? (pmix_rank_t)i : PMIX_RANK_WILDCARD;
  }
  return count;
}

static plait_status await_fence(const pmix_exchange *self) {
  size_t count = list_everyone(self);
  session.collect =
      (pmix_info_t){.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
  pmix_status_t code = self->client->Fence_nb(everyone, count, &session.collect, 1, on_fence, NULL);
  if (code != PMIX_SUCCESS) return check_fence(self->client, code);
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  plait_status status = plait_deadline_wait_for(&deadline, session.wakeup, POLLIN);
  session.broken = status != PLAIT_OK;
  if (status == PLAIT_ERR_TIMEOUT)
    plait_error_set(
        "start-up timed out (PLAIT_TIMEOUT): not every rank came, and the launcher's "
        "PMIx does not say which");
  return session.broken ? status : check_fence(self->client, session.outcome);
}

static plait_status fence(const pmix_exchange *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&session.lock) && !session.broken);
  session.wakeup = plait_os_wakeup_create();
  if (session.wakeup < 0) return plait_fail_system(errno, "cannot make a wake-up descriptor");
  plait_status status = await_fence(self);
  plait_mutex_lock(&session.wakeup_lock);
  close(session.wakeup);
  session.wakeup = -1;
  plait_mutex_unlock(&session.wakeup_lock);
  return status;
}

static plait_status fetch(const plait_pmix_client *client, const char *key, int32_t rank,
                          plait_rank_info *info) {
  pmix_value_t *value = NULL;
  plait_status status = check(client, get(client, (pmix_rank_t)rank, key, NULL, &value), "Get");
  if (status != PLAIT_OK) return status;
  if (value->type != PMIX_BYTE_OBJECT ||
      !plait_rank_info_parse(value->data.bo.bytes, PLAIT_MIN(value->data.bo.size, sizeof *info),
                             info))
    info->rank = -1;
  free_value(value);
  return PLAIT_OK;
}

/* Programs that run in turn under one launcher share its keys, and a client keeps the old values
 * that it has once fetched along with any other. So all keys but the first hold a random id. The
 * first needs care only if an MPI library has been fetching, and then skips the keys that this rank
 * has used. A PMIx that must stay connected reads fresh values, and is unreliable about those keys.
 */
static plait_status choose_key(const plait_pmix_client *client, pmix_key_t key) {
  if (*session.first_job_id) {
    (void)snprintf(key, sizeof(pmix_key_t), "plait.%s.%u", session.first_job_id, session.rounds++);
    return PLAIT_OK;
  }
  pmix_info_t at_once = {.key = PMIX_IMMEDIATE, .value = {.type = PMIX_BOOL, .data.flag = true}};
  for (unsigned number = 0;; number++) {
    (void)snprintf(key, sizeof(pmix_key_t), "plait.%u", number);
    if (!session.joined_mpi || must_stay_connected(client)) return PLAIT_OK;
    pmix_value_t *value = NULL;
    pmix_status_t code = get(client, client->self.rank, key, &at_once, &value);
    if (code != PMIX_SUCCESS) return code == PMIX_ERR_NOMEM ? check(client, code, "Get") : PLAIT_OK;
    free_value(value);
  }
}

static plait_status await_other_sessions(const pmix_exchange *self) {
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  return plait_session_marker_await_none(self->job, self->rank, self->size, &deadline);
}

/* It follows a fence, so no rank can still be waiting for the markers of an earlier session. Its
 * own fence ensures that no rank leaves before all have their markers. */
static plait_status mark_session(pmix_exchange *self) {
  self->needs_marker = false;
  self->marker = plait_session_marker_create(self->job, self->rank);
  if (self->marker < 0 && errno != EADDRINUSE)
    return plait_fail_system(errno, "cannot listen on a Unix socket");
  if (must_stay_connected(self->client)) {
    session.marked_until_exit = true;
    self->marker = -1;
  }
  return fence(self);
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  pmix_exchange *self = PLAIT_CONTAINER(exchange, pmix_exchange, exchange);
  const plait_pmix_client *client = self->client;
  pmix_key_t key;
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, sizeof *mine}};
  plait_status status = choose_key(client, key);
  if (status == PLAIT_OK) status = check(client, client->Put(PMIX_GLOBAL, key, &value), "Put");
  if (status == PLAIT_OK) status = check(client, client->Commit(), "Commit");
  if (status == PLAIT_OK) status = fence(self);
  for (int32_t rank = 0; rank < mine->size && status == PLAIT_OK; rank++)
    status = fetch(client, key, rank, &all[rank]);
  if (status == PLAIT_OK && !*session.first_job_id)
    plait_hex_encode(all[0].nonce, sizeof all[0].nonce, session.first_job_id);
  return status == PLAIT_OK && self->needs_marker ? mark_session(self) : status;
}

static void close_exchange(plait_exchange *exchange) {
  pmix_exchange *self = PLAIT_CONTAINER(exchange, pmix_exchange, exchange);
  plait_pmix_disconnect(self->client);
  plait_close(self->marker);
  /* The next fence may be an MPI library's, which knows nothing of the markers. */
  if (self->marker >= 0 && !session.broken) (void)await_other_sessions(self);
  plait_mutex_unlock(&session.lock);
  free(self);
}

plait_status plait_pmix_exchange_open(const plait_settings *settings, int32_t rank, int32_t size,
                                      plait_exchange **exchange) {
  pmix_exchange *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (pmix_exchange){.exchange = {.allgather = allgather, .close = close_exchange},
                          .settings = settings,
                          .job = plait_variable("PMIX_NAMESPACE"),
                          .rank = rank,
                          .size = size,
                          .marker = -1};
  plait_mutex_lock(&session.lock);
  self->needs_marker = !session.marked_until_exit;
  int32_t known_rank, known_size;
  plait_status status = plait_pmix_connect(&self->client, &known_rank, &known_size);
  if (status == PLAIT_OK && (known_rank != rank || known_size != size))
    status = plait_fail(PLAIT_ERR_UNSUPPORTED,
                        "PMIx belongs to another launcher, which calls this process rank %d of %d",
                        known_rank, known_size);
  if (status == PLAIT_OK && self->needs_marker && must_stay_connected(self->client))
    status = await_other_sessions(self);
  if (status == PLAIT_OK)
    *exchange = &self->exchange;
  else
    close_exchange(&self->exchange);
  return status;
}

#else

static plait_status refuse(void) {
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "plait was built without PMIx's headers");
}

plait_status plait_pmix_connect(plait_pmix_client **client, int32_t *rank, int32_t *size) {
  (void)client, (void)rank, (void)size;
  return refuse();
}

void plait_pmix_disconnect(plait_pmix_client *client) { (void)client; }

plait_status plait_pmix_exchange_open(const plait_settings *settings, int32_t rank, int32_t size,
                                      plait_exchange **exchange) {
  (void)settings, (void)rank, (void)size, (void)exchange;
  return refuse();
}

#endif

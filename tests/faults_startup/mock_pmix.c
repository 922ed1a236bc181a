/* PMIx's client library, as far as plait uses it. The real one keeps threads, descriptors and
 * memory until exit, among which no leak would show. */
#include "faults_startup/mock_pmix.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "faults_startup/fault_injector.h"
#include "fuzz/wrap.h"

static pmix_server *pmix;
static int own_rank;
static void (*outstanding)(int status, void *user);

void use_pmix(pmix_server *shared, int rank) {
  pmix = shared;
  own_rank = rank;
}

void finish_pmix(void) {
  if (!outstanding) return;
  struct pollfd reused[8]; /* to the numbers of the descriptors that plait has closed */
  for (size_t i = 0; i < PLAIT_LENGTH(reused); i++)
    reused[i] = (struct pollfd){eventfd(0, 0), POLLIN, 0};
  outstanding(0, NULL);
  CHECK_EQUAL(poll(reused, PLAIT_LENGTH(reused), 0), 0);
}

#ifdef PLAIT_HAVE_PMIX
#include <pmix.h>

static int rounds, fences;

static pmix_status_t outcome(const char *name) {
  return fault_injector_fails(name, 0) ? PMIX_ERR_NOMEM : PMIX_SUCCESS;
}

static pmix_status_t init(pmix_proc_t *self, pmix_info_t *info, size_t count) {
  (void)info, (void)count;
  *self = (pmix_proc_t){.nspace = "job", .rank = (pmix_rank_t)own_rank};
  return outcome("PMIx_Init");
}

/* As if an MPI library had come first, which makes plait do the most. */
static int initialized(void) { return 1; }

static pmix_status_t finalize(const pmix_info_t *info, size_t count) {
  (void)info, (void)count;
  return PMIX_SUCCESS;
}

static pmix_status_t put(pmix_scope_t scope, const char *key, pmix_value_t *value) {
  (void)scope, (void)key;
  CHECK(rounds < (int)PLAIT_LENGTH(pmix->infos) && value->data.bo.size == sizeof(plait_rank_info));
  memcpy(&pmix->infos[rounds++][own_rank], value->data.bo.bytes, sizeof(plait_rank_info));
  return outcome("PMIx_Put");
}

static pmix_status_t commit(void) { return outcome("PMIx_Commit"); }

/* It stays outstanding if the other rank has failed. */
static pmix_status_t fence(const pmix_proc_t *ranks, size_t rank_count, const pmix_info_t *info,
                           size_t count, pmix_op_cbfunc_t done, void *user) {
  (void)ranks, (void)rank_count, (void)info, (void)count;
  if (outcome("PMIx_Fence_nb") != PMIX_SUCCESS) return PMIX_ERR_NOMEM;
  pmix->arrivals++;
  fences++;
  while (pmix->arrivals < RANKS * fences && !*pmix->failed) test_sleep(0.001);
  if (pmix->arrivals >= RANKS * fences)
    done(outcome("PMIx's fence"), user);
  else
    outstanding = done;
  return PMIX_SUCCESS;
}

static pmix_status_t get(const pmix_proc_t *owner, const char *key, const pmix_info_t *info,
                         size_t count, pmix_value_t **value) {
  (void)info;
  if (count) return PMIX_ERR_NOT_FOUND; /* no earlier program has left a key */
  if (strcmp(key, PMIX_JOB_SIZE) == 0) {
    *value = malloc(sizeof **value);
    if (*value) **value = (pmix_value_t){.type = PMIX_UINT32, .data.uint32 = RANKS};
    return *value ? PMIX_SUCCESS : PMIX_ERR_NOMEM;
  }
  void *bytes = malloc(sizeof(plait_rank_info));
  *value = bytes ? malloc(sizeof **value) : NULL;
  if (!*value) {
    free(bytes);
    return PMIX_ERR_NOMEM;
  }
  memcpy(bytes, &pmix->infos[rounds - 1][owner->rank], sizeof(plait_rank_info));
  **value = (pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, sizeof(plait_rank_info)}};
  return PMIX_SUCCESS;
}

static const char *error_string(pmix_status_t code) { return code ? "NOMEM" : "SUCCESS"; }

static const char *get_version(void) { return "OpenPMIx 5.0.0"; }

static void *find_function(const char *name) {
  static const struct {
    const char *name;
    void (*function)(void);
  } functions[] = {{"PMIx_Init", (void (*)(void))init},
                   {"PMIx_Initialized", (void (*)(void))initialized},
                   {"PMIx_Finalize", (void (*)(void))finalize},
                   {"PMIx_Put", (void (*)(void))put},
                   {"PMIx_Commit", (void (*)(void))commit},
                   {"PMIx_Fence_nb", (void (*)(void))fence},
                   {"PMIx_Get", (void (*)(void))get},
                   {"PMIx_Get_version", (void (*)(void))get_version},
                   {"PMIx_Error_string", (void (*)(void))error_string}};
  for (size_t i = 0; i < PLAIT_LENGTH(functions); i++)
    if (strcmp(functions[i].name, name) == 0) return *(void *const *)&functions[i].function;
  FAIL("%s is not imitated", name);
}
#else
static void *find_function(const char *name) { FAIL("%s is not imitated", name); }
#endif

WRAP(void *, dlopen, (const char *name, int flags)) {
  if (!pmix) return real_dlopen(name, flags);
  return fault_injector_fails("dlopen", 0) ? NULL : pmix;
}

WRAP(void *, dlsym, (void *library, const char *name)) {
  if (!pmix) return real_dlsym(library, name);
  return fault_injector_fails("dlsym", 0) ? NULL : find_function(name);
}

WRAP(int, dlclose, (void *library)) { return pmix ? 0 : real_dlclose(library); }

WRAP(const char *, dlerror, (void)) { return pmix ? "out of memory" : real_dlerror(); }

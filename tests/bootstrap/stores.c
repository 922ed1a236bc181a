/* A directory, a Redis server, and a framework's store in memory that the ranks share. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "net/ip.h"

const plait_store *callback_store;
atomic_int store_sets, store_gets;

static char directory[64];
static pid_t redis;
static int redis_port;

static struct {
  pthread_mutex_t lock;
  int count;
  struct entry {
    char key[64];
    size_t size;
    char value[24 * PLAIT_KIB];
  } entries[1024];
} * memory;

static struct entry *find(const char *key) {
  for (int i = 0; i < memory->count; i++)
    if (strcmp(memory->entries[i].key, key) == 0) return &memory->entries[i];
  return NULL;
}

static plait_status set(void *user, const char *key, const void *value, size_t size) {
  (void)user;
  store_sets++;
  pthread_mutex_lock(&memory->lock);
  struct entry *entry = find(key);
  if (!entry) entry = &memory->entries[memory->count++];
  CHECK(memory->count < (int)PLAIT_LENGTH(memory->entries) && size <= sizeof entry->value);
  snprintf(entry->key, sizeof entry->key, "%s", key);
  memcpy(entry->value, value, entry->size = size);
  pthread_mutex_unlock(&memory->lock);
  return PLAIT_OK;
}

/* It waits as long as it may, which the built-in stores never do. */
static plait_status get(void *user, const char *key, double seconds, void *value, size_t capacity,
                        size_t *size) {
  (void)user;
  store_gets++;
  for (double end = test_seconds() + seconds;; test_sleep(0.001)) {
    pthread_mutex_lock(&memory->lock);
    const struct entry *entry = find(key);
    if (entry) memcpy(value, entry->value, PLAIT_MIN(capacity, entry->size));
    if (entry) *size = entry->size;
    pthread_mutex_unlock(&memory->lock);
    if (entry) return PLAIT_OK;
    if (test_seconds() >= end) return PLAIT_ERR_TIMEOUT;
  }
}

static void use_callbacks(void) {
  static const plait_store store = {.struct_size = sizeof store, .set = set, .get = get};
  memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert(memory != MAP_FAILED);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&memory->lock, &attributes);
  callback_store = &store;
}

static void use_redis(void) {
#ifndef PLAIT_HAVE_HIREDIS
  cr_skip_test("plait was built without hiredis");
#endif
  if (system("command -v redis-server >/dev/null") != 0) cr_skip_test("install redis-server");
  redis_port = free_port();
  char port[8];
  snprintf(port, sizeof port, "%d", redis_port);
  redis = fork();
  if (redis == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
           "--logfile", "/dev/null", "--requirepass", "p@ss word", (char *)NULL);
    _exit(EXIT_FAILURE);
  }
  plait_address address = plait_loopback;
  address.port = (uint16_t)redis_port;
  int probe;
  for (double end = test_seconds() + 20; (probe = connect_to(&address)) < 0; test_sleep(0.002))
    cr_assert(test_seconds() < end, "redis-server did not start");
  close(probe);
  set_variable("PLAIT_STORE", "redis://:p%%40ss%%20word@127.0.0.1:%d/3?job=a b", redis_port);
}

void rendezvous_use(rendezvous_kind kind) {
  if (kind == BY_CALLBACKS) use_callbacks();
  if (kind == BY_REDIS) use_redis();
  if (kind != BY_DIRECTORY) return;
  snprintf(directory, sizeof directory, "/tmp/plait store.XXXXXX");
  cr_assert_not_null(mkdtemp(directory));
  set_variable("PLAIT_STORE", "file://%s", directory);
}

int rendezvous_keys(void) {
  if (memory) return memory->count;
  char command[160] = "echo 0";
  if (*directory) snprintf(command, sizeof command, "ls -A '%s' | wc -l", directory);
  if (redis)
    snprintf(command, sizeof command, "REDISCLI_AUTH='p@ss word' redis-cli -p %d -n 3 dbsize",
             redis_port);
  FILE *output = popen(command, "r");
  char count[16];
  cr_assert(output && fgets(count, sizeof count, output) && pclose(output) == 0);
  return (int)strtol(count, NULL, 10);
}

void rendezvous_end(void) {
  if (redis > 0) {
    kill(redis, SIGKILL);
    waitpid(redis, NULL, 0);
  }
  if (!*directory) return;
  char command[96];
  snprintf(command, sizeof command, "rm -r '%s'", directory);
  cr_expect(system(command) == 0);
}

/* PMI-1 and PyTorch's TCPStore, as far as plait uses them, over one table of keys. */
#include "faults_startup/launchers.h"

#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "support/ranks.h"

typedef struct {
  char key[128], value[2048];
  uint64_t size;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry entries[32];
static size_t entry_count;
static pthread_barrier_t barrier;

static entry *find(const char *key) {
  entry *found = entries;
  while (found < entries + entry_count && strcmp(found->key, key) != 0) found++;
  CHECK(found < entries + PLAIT_LENGTH(entries));
  return found;
}

static void put(const entry *given) {
  pthread_mutex_lock(&lock);
  entry *place = find(given->key);
  entry_count += place == entries + entry_count;
  *place = *given;
  pthread_mutex_unlock(&lock);
}

/* An absent key has size 0. */
static void get(entry *wanted) {
  pthread_mutex_lock(&lock);
  *wanted = *find(wanted->key);
  pthread_mutex_unlock(&lock);
}

static void start_thread(void *(*serve)(void *), void *argument) {
  pthread_t thread;
  signal(SIGPIPE, SIG_IGN);
  CHECK(pthread_create(&thread, NULL, serve, argument) == 0 && pthread_detach(thread) == 0);
}

static void *answer_pmi(void *stream) {
  for (char line[1024]; fgets(line, sizeof line, stream);) {
    entry item = {0};
    if (sscanf(line, "cmd=put %*s key=%127s value=%1023s", item.key, item.value) == 2) put(&item);
    if (sscanf(line, "cmd=get kvsname=job key=%127s", item.key) == 1) get(&item);
    if (strstr(line, "cmd=barrier_in")) pthread_barrier_wait(&barrier);
    dprintf(fileno(stream), "cmd=result rc=0 kvsname=job value=%s\n", item.value);
  }
  return NULL;
}

void serve_pmi(int socket_of_rank_0, int socket_of_rank_1) {
  pthread_barrier_init(&barrier, NULL, 2);
  start_thread(answer_pmi, fdopen(socket_of_rank_0, "r"));
  start_thread(answer_pmi, fdopen(socket_of_rank_1, "r"));
}

static bool read_counted(FILE *stream, char *bytes, size_t capacity, uint64_t *size) {
  if (fread(size, sizeof *size, 1, stream) != 1) return false;
  CHECK(*size < capacity);
  return fread(bytes, 1, *size, stream) == *size;
}

static bool answer_torch_request(FILE *stream) {
  enum { VALIDATE = 0, SET = 1, GET = 3, CHECK_KEYS = 5 };
  entry item = {0};
  uint64_t number;
  int operation = fgetc(stream), socket = fileno(stream);
  if (operation == VALIDATE) return fread(&number, sizeof(uint32_t), 1, stream) == 1;
  if (operation == CHECK_KEYS && fread(&number, sizeof number, 1, stream) != 1) return false;
  if (!read_counted(stream, item.key, sizeof item.key, &number)) return false;
  if (operation == SET) {
    bool whole = read_counted(stream, item.value, sizeof item.value, &item.size);
    if (whole) put(&item);
    return whole;
  }
  get(&item);
  if (operation == CHECK_KEYS) return write(socket, &(char){(char)(item.size == 0)}, 1) == 1;
  CHECK_EQUAL(operation, GET);
  struct iovec parts[] = {{&item.size, sizeof item.size}, {item.value, item.size}};
  return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) > 0;
}

static void *answer_torch(void *stream) {
  while (answer_torch_request(stream)) continue;
  return NULL;
}

static void *accept_torch_clients(void *listener) {
  for (int socket; (socket = accept(*(int *)listener, NULL, NULL)) >= 0;)
    start_thread(answer_torch, fdopen(socket, "r"));
  return NULL;
}

void serve_torch_store(int port) {
  static int listener;
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, 8) == 0);
  start_thread(accept_torch_clients, &listener);
}

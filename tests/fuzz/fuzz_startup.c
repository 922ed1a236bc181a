/* Start-up, hearing only the fuzzer: rank 0's server, its client, torchrun's store, Redis, PMI and
 * a framework's store, and behind each of them the rank infos and the reply. No socket is ever
 * bound or connected, and sleeps only move a clock.
 *
 * The first byte picks the rendezvous. The second picks the rank, and the size: 2, one that needs
 * relays, or one that is handed over. Pieces follow, each with two bytes of length: a receive stays
 * within one, and an empty one closes the connection. */
#include <errno.h>
#include <netinet/in.h>

#include "bootstrap/bootstrap.h"
#include "bootstrap/hand_over.h"
#include "bootstrap/launcher/pmi.c" /* NOLINT(bugprone-suspicious-include): its session must be reset */
#include "fuzz/fuzz.h"
#include "fuzz/wrap.h"
#include "socket/stream.h"

enum { RANKS = 2, MAX_CONNECTIONS = 3, DESCRIPTOR_LIMIT = 32 };
static const int sizes[] = {RANKS, 4, PLAIT_MOST_RANKS_WITHOUT_HAND_OVER + 1};

static struct {
  bool running;
  fuzz_input input;
  size_t piece; /* what is left of it */
  int connections;
  plait_time now;
} world;

static size_t next_piece(void) {
  uint16_t size;
  take_bytes(&world.input, &size, sizeof size);
  return PLAIT_MIN(size, world.input.size);
}

WRAP(ssize_t, recv, (int socket, void *bytes, size_t size, int flags)) {
  (void)socket, (void)flags;
  if (!world.piece) world.piece = next_piece();
  size = PLAIT_MIN(size, world.piece);
  take_bytes(&world.input, bytes, size);
  world.piece -= size;
  return (ssize_t)size;
}

WRAP(ssize_t, plait_stream_send, (plait_stream * stream, const struct iovec *parts, int count)) {
  (void)stream;
  size_t total = 0;
  for (int i = 0; i < count; total += parts[i++].iov_len)
    touch(parts[i].iov_base, parts[i].iov_len);
  return (ssize_t)total;
}

WRAP(int, ppoll, (struct pollfd * watched, nfds_t count, const void *limit, const void *mask)) {
  (void)limit, (void)mask;
  world.now += 50 * PLAIT_MILLISECOND;
  for (nfds_t i = 0; i < count; i++) watched[i].revents = watched[i].fd < 0 ? 0 : watched[i].events;
  return (int)count;
}

WRAP(int, poll, (struct pollfd * watched, nfds_t count, int limit)) {
  return wrapped_ppoll(watched, count, &limit, NULL);
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time)) {
  if (!world.running || clock != CLOCK_MONOTONIC) return real_clock_gettime(clock, time);
  *time = (struct timespec){world.now / PLAIT_SECOND, world.now % PLAIT_SECOND};
  return 0;
}

WRAP(int, accept4, (int listener, void *address, void *size, int flags)) {
  (void)listener, (void)address, (void)size, (void)flags;
  errno = EAGAIN;
  return world.connections++ < MAX_CONNECTIONS && world.input.size ? socket(AF_INET, SOCK_STREAM, 0)
                                                                   : -1;
}

WRAP(int, bind, (int socket, const void *address, socklen_t size)) {
  (void)socket, (void)address, (void)size;
  return 0;
}

WRAP(int, connect, (int socket, const void *address, socklen_t size)) {
  return wrapped_bind(socket, address, size);
}

WRAP(int, listen, (int socket, int backlog)) { return wrapped_bind(socket, &backlog, 0); }

/* A socket that was never bound has no port. Both families keep it in the same place. */
WRAP(int, getsockname, (int socket, struct sockaddr_in *address, socklen_t *size)) {
  int result = real_getsockname(socket, address, size);
  if (result == 0) address->sin_port = htons(5000);
  return result;
}

WRAP(long, sysconf, (int name)) {
  return world.running && name == _SC_OPEN_MAX ? DESCRIPTOR_LIMIT : real_sysconf(name);
}

WRAP(int, getentropy, (void *bytes, size_t size)) {
  memset(bytes, 'n', size);
  return 0;
}

/* What a rank says of itself must not depend on the machine, or no seed could hand it back. */
WRAP(plait_status, plait_network_identify,
     (const plait_settings *settings, plait_rank_info *info)) {
  (void)settings;
  info->machine = info->host = 1;
  return PLAIT_OK;
}

static plait_status store_set(void *user, const char *key, const void *value, size_t size) {
  (void)user, (void)key;
  touch(value, size);
  return PLAIT_OK;
}

static plait_status store_get(void *user, const char *key, double seconds, void *value,
                              size_t capacity, size_t *size) {
  (void)user, (void)key, (void)seconds;
  *size = next_piece();
  memcpy(value, world.input.bytes, PLAIT_MIN(*size, capacity));
  world.input = (fuzz_input){world.input.bytes + *size, world.input.size - *size};
  return *size ? PLAIT_OK : PLAIT_ERR_TIMEOUT;
}

static void check_peer_table(const plait_peer_table *peers, int size) {
  REQUIRE(peers->size == size);
  for (int rank = 0; rank < size; rank++) {
    const plait_peer_entry *entry = &peers->entries[rank];
    REQUIRE(entry->address_count >= 0 && entry->address_count <= PLAIT_MAX_ADDRESSES);
    REQUIRE(memchr(entry->hostname, 0, sizeof entry->hostname));
    REQUIRE(memchr(entry->socket_name, 0, sizeof entry->socket_name));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  enum { SERVED, TORCH, REDIS, FRAMEWORK, PMI, WAYS };
  static const plait_store store = {sizeof store, NULL, store_set, store_get};
  /* The clock must never go back, or the one for timeouts would stand still. */
  world = (__typeof__(world)){.now = world.now};
  world.input = (fuzz_input){bytes, size};
  int way = take_byte(&world.input) % WAYS, place = take_byte(&world.input);
  int rank = place % RANKS, ranks = sizes[place / RANKS % PLAIT_LENGTH(sizes)];
  int launcher_socket = socket(AF_UNIX, SOCK_STREAM, 0);
  char own_rank[32], job_size[32], pmi_socket[32];
  (void)snprintf(job_size, sizeof job_size, "%s_SIZE=%d", way == PMI ? "PMI" : "WORLD", ranks);
  (void)snprintf(own_rank, sizeof own_rank, "%sRANK=%d", way == PMI ? "PMI_" : "", rank);
  (void)snprintf(pmi_socket, sizeof pmi_socket, "PMI_FD=%d", launcher_socket);
#define COMMON "PLAIT_TIMEOUT=1", own_rank, job_size
#define MASTER COMMON, "MASTER_ADDR=127.0.0.1", "MASTER_PORT=1"
  char *environments[WAYS][8] = {
      [SERVED] = {MASTER},
      [TORCH] = {MASTER, "TORCHELASTIC_RUN_ID=x", "TORCHELASTIC_USE_AGENT_STORE=True"},
      [REDIS] = {MASTER, "PLAIT_STORE=redis://:word@127.0.0.1/1"},
      [FRAMEWORK] = {MASTER},
      [PMI] = {COMMON, pmi_socket}};
  char **saved = environ;
  environ = environments[way];

  plait_config config;
  plait_config_init(&config);
  if (way == FRAMEWORK) config.store = &store;
  plait_settings settings;
  REQUIRE(plait_settings_read(&config, &settings) == PLAIT_OK);
  plait_peer_table peers;
  world.running = true;
  if (plait_bootstrap(&settings, &peers) == PLAIT_OK) {
    check_peer_table(&peers, ranks);
    plait_peer_table_free(&peers);
  }
  world.running = false;
  plait_settings_free(&settings);
  environ = saved;
  session.owner = 0;
  close(launcher_socket);
  return 0;
}

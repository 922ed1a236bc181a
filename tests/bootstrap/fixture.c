/* Gathers a peer table, and checks it against what the test knows of its ranks. */
#include "bootstrap/fixture.h"
#include "os/socket.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

plait_status gather_with(plait_config *config, plait_peer_table *peers) {
  if (!config->store) config->store = callback_store;
  plait_settings settings;
  plait_status status = plait_settings_read(config, &settings);
  if (status != PLAIT_OK) return status;
  status = plait_bootstrap(&settings, peers);
  plait_settings_free(&settings);
  return status;
}

plait_status gather(plait_peer_table *peers) {
  plait_config config;
  plait_config_init(&config);
  return gather_with(&config, peers);
}

void set_variable(const char *name, const char *format, ...) {
  char value[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(value, sizeof value, format, arguments);
  va_end(arguments);
  setenv(name, value, 1);
}

void limit_descriptors(int limit) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, (rlim_t)limit}) == 0);
}

static int connect_at(const struct sockaddr_storage *place, socklen_t length) {
  int descriptor = socket(place->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(descriptor, (const struct sockaddr *)place, length) == 0) return descriptor;
  close(descriptor);
  return -1;
}

int connect_to(const plait_address *address) {
  struct sockaddr_storage place;
  return connect_at(&place, plait_address_to_socket(address, &place));
}

static void check_reachable(const plait_peer_entry *entry, bool local) {
  struct sockaddr_storage place;
  plait_address_text address = plait_address_describe(&entry->addresses[0]);
  int descriptor =
      local ? connect_at(&place, plait_os_abstract_socket_address(entry->socket_name, &place))
            : connect_to(&entry->addresses[0]);
  CHECK_THAT(descriptor >= 0, "nobody listens at %s", local ? entry->socket_name : address.text);
  close(descriptor);
}

void check_peer_table(test_rank *self, const plait_peer_table *peers) {
  CHECK_EQUAL(peers->rank, self->rank);
  CHECK_EQUAL(peers->size, self->size);
  const plait_peer_entry *own = &peers->entries[self->rank];
  CHECK_EQUAL(peers->listener_count, own->address_count);
  for (int rank = 0; rank < self->size; rank++) {
    const plait_peer_entry *entry = &peers->entries[rank];
    bool local = !self->hosts || self->hosts[rank] == self->hosts[self->rank];
    CHECK_EQUAL(entry->pid, rank_pid(rank));
    CHECK_EQUAL(entry->host == own->host, local);
    if (rank != self->rank) check_reachable(entry, local && !entry->address_count);
  }
  uint64_t *digests = self->shared;
  digests[self->rank] = plait_hash_bytes(plait_hash_bytes(0, peers->job, sizeof peers->job),
                                         peers->entries, self->size * sizeof *own);
  ranks_meet(self->size);
  CHECK(digests[self->rank] == digests[0]);
  ranks_meet(self->size);
}

void gather_and_check(test_rank *self) {
  plait_peer_table peers;
  if (gather(&peers) != PLAIT_OK) FAIL("start-up failed");
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
}

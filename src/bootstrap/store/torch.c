/* A client of PyTorch's TCPStore, which torchrun's agent serves. A request is an operation's byte
 * and its arguments, with each length and count as 8 bytes in the host's order. */
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "bootstrap/store/connection.h"
#include "bootstrap/store/store.h"

enum { VALIDATE = 0, SET = 1, GET = 3, CHECK = 5 };
enum { READY = 0, NOT_READY = 1 };
enum { MAX_KEY_BYTES = 96 };
static const uint32_t magic = 0x3C85F7CE;

typedef struct {
  size_t size;
  char bytes[1 + 3 * sizeof(uint64_t) + MAX_KEY_BYTES];
} request;

static void append(request *to, const void *bytes, size_t size) {
  memcpy(to->bytes + to->size, bytes, size);
  to->size += size;
}

static void append_number(request *to, uint64_t number) { append(to, &number, sizeof number); }

static request request_for(char operation, const char *key) {
  request made = {1, {operation}};
  if (operation == CHECK) append_number(&made, 1);
  size_t length = strnlen(key, MAX_KEY_BYTES);
  append_number(&made, length);
  append(&made, key, length);
  return made;
}

static plait_status receive(plait_store_connection *connection, void *bytes, size_t size) {
  return plait_deadline_receive(&connection->deadline, connection->socket, bytes, size);
}

static plait_status check(plait_store_connection *connection, const char *key, bool *present) {
  request asked = request_for(CHECK, key);
  uint8_t answer = NOT_READY;
  plait_status status = plait_store_send(connection, asked.bytes, asked.size);
  if (status == PLAIT_OK) status = receive(connection, &answer, 1);
  *present = answer == READY;
  return answer <= NOT_READY ? status : plait_fail(PLAIT_ERR_SYSTEM, "its answer is malformed");
}

static plait_status set(void *connection, const char *key, const void *value, size_t size) {
  request asked = request_for(SET, key);
  append_number(&asked, size);
  plait_status status = plait_store_send(connection, asked.bytes, asked.size);
  if (status == PLAIT_OK) status = plait_store_send(connection, value, size);
  /* A set has no answer. Without one, this process's next communicator could overtake it. */
  bool present;
  if (status == PLAIT_OK) status = check(connection, key, &present);
  return plait_store_finish_request(connection, status);
}

static plait_status fetch(plait_store_connection *connection, const char *key, void *value,
                          size_t capacity, size_t *size) {
  request asked = request_for(GET, key);
  uint64_t length = 0;
  plait_status status = plait_store_send(connection, asked.bytes, asked.size);
  if (status == PLAIT_OK) status = receive(connection, &length, sizeof length);
  if (length > sizeof(plait_bootstrap_reply) + PLAIT_MAX_RANKS * sizeof(plait_rank_info))
    return plait_fail(PLAIT_ERR_SYSTEM, "its answer is malformed");
  *size = length;
  if (status == PLAIT_OK) status = receive(connection, value, PLAIT_MIN(length, capacity));
  char unwanted[4 * PLAIT_KIB];
  for (size_t at = capacity; at < length && status == PLAIT_OK; at += sizeof unwanted)
    status = receive(connection, unwanted, PLAIT_MIN(length - at, sizeof unwanted));
  return status;
}

static plait_status get(void *connection, const char *key, double seconds, void *value,
                        size_t capacity, size_t *size) {
  (void)seconds;
  bool present;
  plait_status status = check(connection, key, &present);
  if (status == PLAIT_OK && !present) return PLAIT_ERR_TIMEOUT;
  if (status == PLAIT_OK) status = fetch(connection, key, value, capacity, size);
  return plait_store_finish_request(connection, status);
}

static void close_store(void *user) {
  plait_store_connection *connection = user;
  plait_close(connection->socket);
  free(connection);
}

plait_status plait_torch_store_open(const plait_settings *settings, plait_endpoint *endpoint,
                                    plait_store_client *store) {
  plait_store_connection *connection = malloc(sizeof *connection);
  if (!connection) return plait_fail_memory("the store");
  request validation = {1, {VALIDATE}};
  append(&validation, &magic, sizeof magic);
  plait_status status =
      plait_store_connect(connection, settings, "torchrun's store", endpoint, NULL, NULL);
  if (status == PLAIT_OK)
    status = plait_store_finish_request(
        connection, plait_store_send(connection, validation.bytes, validation.size));
  if (status != PLAIT_OK) {
    close_store(connection);
    return status;
  }
  /* Keys are never removed: the server cannot answer a get for one that went after the check. */
  *store = (plait_store_client){.calls = {.user = connection, .set = set, .get = get},
                                .close = close_store,
                                .reachable_address = plait_ip_of_socket(connection->socket)};
  return PLAIT_OK;
}

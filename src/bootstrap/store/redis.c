/* A client of Redis. hiredis writes and reads the protocol, but the socket is plait's, since
 * hiredis's own can raise SIGPIPE and cannot be interrupted. */
#include "bootstrap/store/store.h"

#ifdef PLAIT_HAVE_HIREDIS

#include <hiredis.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "bootstrap/store/connection.h"

typedef struct {
  plait_store_connection connection;
  const plait_url *url; /* its job starts every key */
  redisReader *reader;
  redisReply *reply; /* to the last command */
} redis_store;

static plait_status read_reply(redis_store *self) {
  plait_store_connection *connection = &self->connection;
  void *reply = NULL;
  while (!reply) {
    char bytes[16 * PLAIT_KIB];
    size_t size = sizeof bytes;
    plait_status status =
        plait_deadline_receive_some(&connection->deadline, connection->socket, bytes, &size);
    if (status != PLAIT_OK) return status;
    if (redisReaderFeed(self->reader, bytes, size) != REDIS_OK ||
        redisReaderGetReply(self->reader, &reply) != REDIS_OK)
      return plait_fail(PLAIT_ERR_SYSTEM, "%s", self->reader->errstr);
  }
  self->reply = reply;
  if (self->reply->type != REDIS_REPLY_ERROR) return PLAIT_OK;
  const char *words = self->reply->str;
  if (strncmp(words, "LOADING", strlen("LOADING")) == 0)
    return plait_fail(PLAIT_ERR_PEER_LOST, "it is still loading its data");
  bool denied = strstr(words, "NOAUTH") || strstr(words, "NOPERM");
  return plait_fail(denied ? PLAIT_ERR_AUTH : PLAIT_ERR_SYSTEM, "it answered %.200s", words);
}

/* The format is hiredis's, in which an argument stays one word whatever it holds. */
static plait_status ask(redis_store *self, const char *format, ...) {
  freeReplyObject(self->reply);
  self->reply = NULL;
  char *command;
  va_list arguments;
  va_start(arguments, format);
  int size = redisvFormatCommand(&command, format, arguments);
  va_end(arguments);
  if (size < 0) return plait_fail_memory("a command");
  plait_status status = plait_store_send(&self->connection, command, (size_t)size);
  redisFreeCommand(command);
  return status == PLAIT_OK ? read_reply(self) : status;
}

static plait_status set(void *user, const char *key, const void *value, size_t size) {
  redis_store *self = user;
  return plait_store_finish_request(&self->connection,
                                    ask(self, "SET %s:%s %b", self->url->job, key, value, size));
}

static plait_status get(void *user, const char *key, double seconds, void *value, size_t capacity,
                        size_t *size) {
  (void)seconds;
  redis_store *self = user;
  plait_status status = ask(self, "GET %s:%s", self->url->job, key);
  if (status != PLAIT_OK) return plait_store_finish_request(&self->connection, status);
  if (self->reply->type != REDIS_REPLY_STRING) return PLAIT_ERR_TIMEOUT;
  *size = self->reply->len;
  memcpy(value, self->reply->str, PLAIT_MIN(*size, capacity));
  return PLAIT_OK;
}

static void remove_key(void *user, const char *key) {
  redis_store *self = user;
  (void)plait_store_finish_request(&self->connection, ask(self, "DEL %s:%s", self->url->job, key));
}

static void close_store(void *user) {
  redis_store *self = user;
  plait_close(self->connection.socket);
  freeReplyObject(self->reply);
  if (self->reader) redisReaderFree(self->reader);
  free(self);
}

static plait_status log_in(void *user) {
  redis_store *self = user;
  const plait_url *url = self->url;
  /* An earlier connection may have left half an answer. */
  if (self->reader) redisReaderFree(self->reader);
  self->reader = redisReaderCreate();
  if (!self->reader) return plait_fail_memory("the store");
  plait_status status = PLAIT_OK;
  if (*url->password)
    status = *url->user ? ask(self, "AUTH %s %s", url->user, url->password)
                        : ask(self, "AUTH %s", url->password);
  /* The server's own words may repeat the password. */
  if (status != PLAIT_OK && status != PLAIT_ERR_PEER_LOST && self->reply)
    status = plait_fail(PLAIT_ERR_AUTH, "it refused the user or the password");
  if (status == PLAIT_OK && *url->database) status = ask(self, "SELECT %s", url->database);
  /* A server that is starting, or a proxy in front of it, accepts connections before it serves. */
  return status == PLAIT_OK ? ask(self, "GET %s:plait.call", url->job) : status;
}

plait_status plait_redis_store_open(const plait_settings *settings, plait_url *url,
                                    plait_store_client *store) {
  redis_store *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the store");
  *self = (redis_store){.url = url};
  plait_status status =
      plait_store_connect(&self->connection, settings, "Redis", &url->endpoint, log_in, self);
  if (status != PLAIT_OK) {
    close_store(self);
    return status;
  }
  *store = (plait_store_client){.calls = {.user = self, .set = set, .get = get},
                                .remove = remove_key,
                                .close = close_store,
                                .reachable_address = plait_ip_of_socket(self->connection.socket)};
  return PLAIT_OK;
}

#else

plait_status plait_redis_store_open(const plait_settings *settings, plait_url *url,
                                    plait_store_client *store) {
  (void)settings, (void)url, (void)store;
  return plait_fail(PLAIT_ERR_UNSUPPORTED,
                    "PLAIT_STORE names Redis, but plait was built without hiredis");
}

#endif

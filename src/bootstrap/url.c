/* Parses tcp://HOST:PORT, file:///DIRECTORY and redis://[USER:PASSWORD@]HOST[:PORT][/DB][?job=J].
 */
#include "bootstrap/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { REDIS_PORT = 6379 };

/* Moves past `prefix`, in either case, if the text starts with it. */
static bool skip(const char **text, const char *prefix) {
  if (strncasecmp(*text, prefix, strlen(prefix)) != 0) return false;
  *text += strlen(prefix);
  return true;
}

/* False if it does not fit, or holds a zero byte. A % that starts no escape stands for itself. */
static bool decode(const char *text, const char *end, char *decoded, size_t capacity) {
  for (; text < end; text++, decoded++) {
    if (--capacity == 0) return false;
    *decoded = *text;
    if (*text != '%' || end - text < 3 || !isxdigit((uint8_t)text[1]) ||
        !isxdigit((uint8_t)text[2]))
      continue;
    *decoded = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
    if (!*decoded) return false;
    text += 2;
  }
  *decoded = '\0';
  return true;
}

static bool parse_tcp(const char *text, plait_url *url) {
  size_t length = strcspn(text, "/");
  return (!text[length] || !text[length + 1]) &&
         plait_endpoint_parse(&url->endpoint, text, length) && url->endpoint.port;
}

static bool parse_file(const char *text, plait_url *url) {
  skip(&text, "localhost");
  return *text == '/' && decode(text, strchr(text, '\0'), url->path, sizeof url->path);
}

static bool parse_redis(const char *text, plait_url *url) {
  const char *at = strrchr(text, '@');
  if (at) {
    const char *colon = memchr(text, ':', (size_t)(at - text));
    if (colon && !decode(text, colon, url->user, sizeof url->user)) return false;
    if (!decode(colon ? colon + 1 : text, at, url->password, sizeof url->password)) return false;
    text = at + 1;
  }
  size_t length = strcspn(text, "/?");
  url->endpoint.port = REDIS_PORT;
  if (!plait_endpoint_parse(&url->endpoint, text, length)) return false;
  text += length;
  if (skip(&text, "/")) {
    length = strspn(text, "0123456789");
    if (!decode(text, text + length, url->database, sizeof url->database)) return false;
    text += length;
  }
  if (!skip(&text, "?job=")) return !*text;
  return *text && !strchr(text, '&') && decode(text, strchr(text, '\0'), url->job, sizeof url->job);
}

plait_status plait_url_parse(const char *text, plait_url *url) {
  static const struct {
    const char *prefix, *rest;
    bool (*parse)(const char *text, plait_url *url);
  } schemes[] = {
      [PLAIT_URL_TCP] = {"tcp://", "HOST:PORT", parse_tcp},
      [PLAIT_URL_FILE] = {"file://", "/DIRECTORY", parse_file},
      [PLAIT_URL_REDIS] = {"redis://", "[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?job=NAME]",
                           parse_redis},
  };
  *url = (plait_url){.endpoint = {.host_setting = "PLAIT_STORE", .port_setting = "PLAIT_STORE"}};
  for (size_t i = 0; i < PLAIT_LENGTH(schemes); i++) {
    if (!skip(&text, schemes[i].prefix)) continue;
    url->scheme = (plait_url_scheme)i;
    if (schemes[i].parse(text, url)) return PLAIT_OK;
    return plait_fail(PLAIT_ERR_ARGUMENT, "PLAIT_STORE is malformed: it must be %s%s",
                      schemes[i].prefix, schemes[i].rest);
  }
  return plait_fail(PLAIT_ERR_ARGUMENT, "PLAIT_STORE must start with tcp://, file:// or redis://");
}

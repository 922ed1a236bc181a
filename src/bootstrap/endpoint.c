/* Parses, resolves and dials a host and port. */
#include "bootstrap/endpoint.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "socket/options.h"

/* The kernel repeats an unanswered SYN ever more rarely, so a dial starts afresh after this. */
#define DIAL_LIFE (4 * PLAIT_SECOND)

bool plait_endpoint_set_host(plait_endpoint *endpoint, const char *text, size_t length) {
  if (length >= 2 && text[0] == '[' && text[length - 1] == ']') text++, length -= 2;
  if (length == 0 || length >= sizeof endpoint->host) return false;
  for (size_t i = 0; i < length; i++)
    if (!text[i] || !(isalnum((uint8_t)text[i]) || strchr("-._:", text[i]))) return false;
  memcpy(endpoint->host, text, length);
  endpoint->host[length] = '\0';
  plait_address address;
  return !strchr(endpoint->host, ':') || plait_ip_parse(endpoint->host, &address);
}

bool plait_endpoint_parse(plait_endpoint *endpoint, const char *text, size_t length) {
  const char *end = text + length;
  const char *bracket = memchr(text, ']', length);
  const char *colon = memchr(bracket ? bracket : text, ':', end - (bracket ? bracket : text));
  if (colon) {
    uint32_t port = 0;
    for (const char *digit = colon + 1; digit < end; digit++) {
      port = 10 * port + (uint32_t)(*digit - '0');
      if (!isdigit((uint8_t)*digit) || port > UINT16_MAX) return false;
    }
    if (!port) return false;
    endpoint->port = (uint16_t)port;
  }
  return plait_endpoint_set_host(endpoint, text, (size_t)((colon ? colon : end) - text));
}

static bool is_localhost(const plait_endpoint *endpoint) {
  return strcasecmp(endpoint->host, "localhost") == 0;
}

static bool is_own_name(const plait_endpoint *endpoint) {
  char name[PLAIT_HOST_CAPACITY] = "";
  return gethostname(name, sizeof name - 1) == 0 && strcasecmp(name, endpoint->host) == 0;
}

static void add_address(plait_endpoint *endpoint, plait_address address) {
  address.port = endpoint->port;
  if (endpoint->address_count < PLAIT_ENDPOINT_ADDRESSES)
    endpoint->addresses[endpoint->address_count++] = address;
}

/* It calls getaddrinfo itself, since libuv's would start a pool of threads that never ends. */
plait_status plait_endpoint_resolve(plait_endpoint *endpoint) {
  endpoint->address_count = 0;
  plait_address address;
  if (plait_ip_parse(endpoint->host, &address)) {
    add_address(endpoint, address);
    return PLAIT_OK;
  }
  struct addrinfo *list = NULL;
  int code =
      getaddrinfo(endpoint->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
  if (code == EAI_MEMORY) return plait_fail_memory("a host's addresses");
  if (code == EAI_SYSTEM) return plait_fail_system(errno, "cannot look up %s", endpoint->host);
  for (const struct addrinfo *entry = list; entry; entry = entry->ai_next)
    if (plait_address_from_socket(entry->ai_addr, &address)) add_address(endpoint, address);
  if (list) freeaddrinfo(list);
  if (endpoint->address_count) return PLAIT_OK;
  if (!is_localhost(endpoint) && !is_own_name(endpoint))
    return plait_fail(PLAIT_ERR_ARGUMENT, "the host \"%s\" in %s does not resolve: %s",
                      endpoint->host, endpoint->host_setting, gai_strerror(code));
  add_address(endpoint, plait_loopback);
  return PLAIT_OK;
}

plait_address plait_endpoint_server_address(const plait_endpoint *endpoint) {
  /* A name may mean something else on other hosts: here it is often 127.0.1.1. */
  plait_address address;
  if (!plait_ip_parse(endpoint->host, &address))
    address = is_localhost(endpoint) ? plait_loopback : plait_wildcard;
  address.port = endpoint->port;
  return address;
}

/* 0, or why a dial that has ended has failed. */
static int dial_outcome(int socket, const plait_address *target) {
  int code = 0;
  if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) != 0) return errno;
  /* With nobody listening, a socket that is given the very port it dials connects to itself. */
  plait_address own = plait_ip_of_socket(socket);
  bool looped = own.port == target->port && plait_ip_equal(&own, target);
  if (!code && looped) return ECONNREFUSED;
  return code || plait_socket_tune(socket) ? code : errno;
}

plait_status plait_endpoint_connect(const plait_endpoint *endpoint, const plait_patience *patience,
                                    bool persist, int *socket) {
  size_t count = (size_t)endpoint->address_count;
  struct pollfd dials[PLAIT_ENDPOINT_ADDRESSES];
  plait_time next[PLAIT_ENDPOINT_ADDRESSES] = {0}; /* when each address is dialled anew */
  for (size_t i = 0; i < count; i++) dials[i] = (struct pollfd){.fd = -1, .events = POLLOUT};
  int cause = ETIMEDOUT;
  plait_status status = PLAIT_OK;
  *socket = -1;
  while (status == PLAIT_OK && *socket < 0) {
    plait_time now = plait_now();
    plait_time wake = PLAIT_NEVER;
    for (size_t i = 0; i < count && *socket < 0; i++) {
      int code = 0;
      if (dials[i].revents) {
        code = dial_outcome(dials[i].fd, &endpoint->addresses[i]);
        if (code)
          plait_close(dials[i].fd);
        else
          *socket = dials[i].fd;
        dials[i].fd = -1;
      } else if (now >= next[i]) {
        plait_close(dials[i].fd);
        dials[i].fd = plait_ip_dial(&endpoint->addresses[i]);
        if (dials[i].fd < 0) code = errno;
        next[i] = now + DIAL_LIFE;
      }
      dials[i].revents = 0;
      if (code) {
        if (cause != ECONNREFUSED || plait_is_shortage(code)) cause = code;
        next[i] = persist ? plait_patience_next_try(patience, now) : PLAIT_NEVER;
      }
      wake = PLAIT_MIN(wake, next[i]);
    }
    if (*socket >= 0) break;
    status = wake == PLAIT_NEVER || plait_is_shortage(cause)
                 ? PLAIT_ERR_SYSTEM
                 : plait_patience_poll(patience, dials, count, wake);
    if (status == PLAIT_ERR_SYSTEM || status == PLAIT_ERR_TIMEOUT)
      plait_error_set_system(cause, "cannot connect");
  }
  for (size_t i = 0; i < count; i++) plait_close(dials[i].fd);
  return status;
}

plait_endpoint_text plait_endpoint_describe(const plait_endpoint *endpoint) {
  plait_endpoint_text result;
  bool bracketed = strchr(endpoint->host, ':');
  (void)snprintf(result.text, sizeof result.text, "%s%s%s:%u", bracketed ? "[" : "", endpoint->host,
                 bracketed ? "]" : "", endpoint->port);
  return result;
}

/* Parses, resolves and dials a host and port. */
#include "bootstrap/endpoint.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/running_time.h"
#include "net/listen.h"

/* Name servers are shared by the whole cluster, so a rank asks less and less often. */
#define FIRST_LOOKUP_PAUSE (50 * PLAIT_MILLISECOND)
#define LONGEST_LOOKUP_PAUSE PLAIT_SECOND
/* How long a name's addresses are dialled before it is looked up again. It doubles each time, so
 * that a slow server gets to finish its handshake. */
#define FIRST_DIAL_SPAN (2 * PLAIT_SECOND)
/* A lookup that takes longer than a resolver's timeouts allow has been stopped meanwhile. */
#define LONGEST_LOOKUP (30 * PLAIT_SECOND)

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

/* A lookup blocks for seconds if no name server answers. The deadline's clock would take that for a
 * stop of the process, and so the time is charged to it here. */
static plait_status resolve_within(plait_endpoint *endpoint, plait_deadline *deadline) {
  plait_time start = plait_now(), running_start = plait_running_time();
  plait_status status = plait_endpoint_resolve(endpoint);
  plait_time counted = plait_running_time() - running_start, spent = plait_now() - start;
  deadline->deadline -= PLAIT_MAX(PLAIT_MIN(spent, LONGEST_LOOKUP) - counted, 0);
  return status;
}

static plait_status await_name(plait_endpoint *endpoint, plait_deadline *deadline) {
  for (plait_time pause = FIRST_LOOKUP_PAUSE;; pause = PLAIT_MIN(2 * pause, LONGEST_LOOKUP_PAUSE)) {
    plait_status status = resolve_within(endpoint, deadline);
    if (status != PLAIT_ERR_ARGUMENT) return status;
    plait_error_text cause = plait_error_keep();
    status = plait_deadline_poll(deadline, NULL, 0, plait_now() + pause);
    if (status == PLAIT_ERR_ABORTED || status == PLAIT_ERR_SYSTEM) return status;
    if (plait_deadline_remaining(deadline) <= 0)
      return plait_fail(PLAIT_ERR_TIMEOUT, "%s", cause.text);
  }
}

plait_status plait_endpoint_dial(plait_endpoint *endpoint, plait_dial_options options,
                                 plait_deadline *deadline, int *socket) {
  *socket = -1;
  for (plait_time span = FIRST_DIAL_SPAN;; span *= 2) {
    plait_status status = await_name(endpoint, deadline);
    if (status != PLAIT_OK) return status;
    options.addresses = endpoint->addresses;
    options.address_count = endpoint->address_count;
    options.retry = PLAIT_RETRY_ALL;
    /* No dial is so short that it would end before it has learnt the cause. */
    bool is_last = plait_ip_parse(endpoint->host, &(plait_address){0}) ||
                   plait_deadline_remaining(deadline) < span + FIRST_DIAL_SPAN;
    plait_deadline part = is_last ? *deadline : plait_deadline_start(deadline->settings, span);
    status = plait_blocking_dial(options, &part, socket);
    if (status != PLAIT_ERR_TIMEOUT || is_last) return status;
  }
}

bool plait_endpoint_has_address(const plait_endpoint *endpoint, const plait_address *address) {
  for (int i = 0; i < endpoint->address_count; i++)
    if (plait_ip_equal(&endpoint->addresses[i], address)) return true;
  return false;
}

plait_address plait_endpoint_server_address(const plait_endpoint *endpoint) {
  /* A name may mean something else on other hosts: here it is often 127.0.1.1. */
  plait_address address;
  if (!plait_ip_parse(endpoint->host, &address))
    address = is_localhost(endpoint) ? plait_loopback : plait_wildcard;
  address.port = endpoint->port;
  return address;
}

int plait_endpoint_listen(const plait_settings *settings, plait_address *address,
                          plait_time grace) {
  plait_deadline deadline = plait_deadline_start(settings, grace);
  for (;;) {
    int listener = plait_listen_on_ip(address);
    int code = errno;
    if (listener >= 0) return listener;
    /* An address that is not this host's may still be forwarded to it. */
    if (code == EADDRNOTAVAIL && !plait_ip_equal(address, &plait_wildcard) &&
        !plait_ip_is_loopback(address)) {
      *address = (plait_address){.port = address->port};
    } else if (code != EADDRINUSE || plait_deadline_back_off(&deadline, plait_now()) != PLAIT_OK) {
      errno = code;
      return -1;
    }
  }
}

plait_endpoint_text plait_endpoint_describe(const plait_endpoint *endpoint) {
  plait_endpoint_text result;
  bool bracketed = strchr(endpoint->host, ':');
  (void)snprintf(result.text, sizeof result.text, "%s%s%s:%u", bracketed ? "[" : "", endpoint->host,
                 bracketed ? "]" : "", endpoint->port);
  return result;
}

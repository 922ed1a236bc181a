/* Parses and resolves a host and port. */
#include "bootstrap/endpoint.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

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

plait_endpoint_text plait_endpoint_describe(const plait_endpoint *endpoint) {
  plait_endpoint_text result;
  bool bracketed = strchr(endpoint->host, ':');
  (void)snprintf(result.text, sizeof result.text, "%s%s%s:%u", bracketed ? "[" : "", endpoint->host,
                 bracketed ? "]" : "", endpoint->port);
  return result;
}

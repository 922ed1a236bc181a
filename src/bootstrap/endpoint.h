/* A host and a port that a setting names, and the addresses that they resolve to. */
#ifndef PLAIT_BOOTSTRAP_ENDPOINT_H
#define PLAIT_BOOTSTRAP_ENDPOINT_H

#include "base/error.h"
#include "net/blocking_dial.h"
#include "net/ip.h"

enum { PLAIT_HOST_CAPACITY = 256, PLAIT_ENDPOINT_ADDRESSES = 8 };

typedef struct {
  char host[PLAIT_HOST_CAPACITY]; /* a name, or an address without brackets */
  uint16_t port;
  const char *host_setting, *port_setting; /* literals, for messages */
  /* After plait_endpoint_resolve. */
  int address_count;
  plait_address addresses[PLAIT_ENDPOINT_ADDRESSES];
} plait_endpoint;

/* Takes `length` characters as the host. False if they can be no host. */
bool plait_endpoint_set_host(plait_endpoint *endpoint, const char *text, size_t length);
/* Takes host, host:port or [host]:port. It leaves the port alone if there is none. */
bool plait_endpoint_parse(plait_endpoint *endpoint, const char *text, size_t length);

/* PLAIT_ERR_ARGUMENT if the name does not resolve just now. */
plait_status plait_endpoint_resolve(plait_endpoint *endpoint);
/* Connects to a server that may not be up yet, and whose name may not resolve yet, or may still
 * resolve to an old address. It takes the handshake's credentials and ranks from `options`, and
 * fails as plait_blocking_dial does. It may bring the deadline forward. */
plait_status plait_endpoint_dial(plait_endpoint *endpoint, plait_dial_options options,
                                 plait_deadline *deadline, int *socket);
/* Whether it has resolved to that address, whatever the port. */
bool plait_endpoint_has_address(const plait_endpoint *endpoint, const plait_address *address);
/* Where its server must listen, so that all who were given this host can reach it. */
plait_address plait_endpoint_server_address(const plait_endpoint *endpoint);
/* Listens there, or on every address if that is not this host's, and waits for `grace` if the port
 * is taken. Gives a socket, or -1 and errno. */
int plait_endpoint_listen(const plait_settings *settings, plait_address *address, plait_time grace);

typedef struct {
  char text[PLAIT_HOST_CAPACITY + 8];
} plait_endpoint_text;
plait_endpoint_text plait_endpoint_describe(const plait_endpoint *endpoint);

#endif

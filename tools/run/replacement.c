/* A Unix socket for each replacement. Nothing is ever read from it. */
#include "replacement.h"

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "exit_status.h"
#include "os/socket.h"

int replacement_prepare(void) {
  uint64_t random;
  if (getentropy(&random, sizeof random)) err(EXIT_CANNOT_START, "cannot start a replacement");
  char name[32];
  snprintf(name, sizeof name, "plait-run-%016" PRIx64, random);
  struct sockaddr_storage address;
  socklen_t length = plait_os_abstract_socket_address(name, &address);
  int listener = plait_os_socket_create(AF_UNIX);
  if (listener < 0 || bind(listener, (struct sockaddr *)&address, length) || listen(listener, 1) ||
      setenv("PLAIT_JOIN", "1", 1) || setenv("PLAIT_JOIN_NOTIFY", name, 1))
    err(EXIT_CANNOT_START, "cannot start a replacement");
  return listener;
}

bool replacement_is_admitted(int listener) {
  return poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0) > 0;
}

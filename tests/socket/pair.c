/* The connection that the tests of streams and handshakes share. */
#include "socket/pair.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/settings.h"
#include "socket/options.h"
#include "support/ranks.h"

end dialler, listener;

void pair_prepare(void) {
  plait_handshake unused = {.stream.descriptor = -1, .received_descriptor = -1};
  dialler = (end){.identity = {"the test's job", 0, "from the dialler"}, .handshake = unused};
  listener = (end){.identity = {"the test's job", 1, "from the listener"}, .handshake = unused};
}

void pair_leave(void) {
  plait_handshake_close(&dialler.handshake);
  plait_handshake_close(&listener.handshake);
  plait_credentials_free(&dialler.credentials);
  plait_credentials_free(&listener.credentials);
}

void pair_protect(bool tls) {
#ifndef PLAIT_HAVE_OPENSSL
  cr_skip_test("this build has no OpenSSL");
#endif
  dialler.credentials = listener.credentials = (plait_credentials){"open sesame", tls, NULL};
}

void await_socket(int descriptor, short events) {
  cr_assert_eq(poll(&(struct pollfd){descriptor, events, 0}, 1, 10000), 1);
}

void connect_sockets(int descriptors[2]) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr *name = (struct sockaddr *)&address;
  socklen_t size = sizeof address;
  int server = plait_socket(AF_INET);
  cr_assert(!bind(server, name, size) && !listen(server, 1) && !getsockname(server, name, &size));
  descriptors[0] = plait_socket(AF_INET);
  (void)connect(descriptors[0], name, size);
  await_socket(server, POLLIN);
  descriptors[1] = plait_accept(server);
  plait_close(server);
  cr_assert(plait_socket_tune(descriptors[0], PLAIT_DEFAULT_KEEPALIVE) &&
            plait_socket_tune(descriptors[1], PLAIT_DEFAULT_KEEPALIVE));
}

void begin_dialling(int descriptor, bool local, int passed_descriptor) {
  plait_handshake_close(&dialler.handshake);
  plait_handshake_dial(&dialler.handshake, &dialler.credentials, descriptor, local,
                       &dialler.identity, 1, passed_descriptor);
  dialler.result = PLAIT_HANDSHAKE_WRITE;
}

void begin_listening(int descriptor, bool local) {
  plait_handshake_close(&listener.handshake);
  plait_handshake_accept(&listener.handshake, &listener.credentials, descriptor, local,
                         &listener.identity, 2);
  listener.result = PLAIT_HANDSHAKE_READ;
}

bool step(end *self) {
  if (self->result >= PLAIT_HANDSHAKE_DONE) return true;
  self->result = plait_handshake_step(&self->handshake);
  if (self->result > PLAIT_HANDSHAKE_DONE) {
    (void)snprintf(self->message, sizeof self->message, "%s", plait_last_error());
    plait_handshake_close(&self->handshake);
  }
  return self->result >= PLAIT_HANDSHAKE_DONE;
}

void finish(end *self) {
  while (!step(self))
    if (self->result == PLAIT_HANDSHAKE_READ)
      await_socket(self->handshake.stream.descriptor, POLLIN);
}

void shake_hands(void) {
  int descriptors[2];
  connect_sockets(descriptors);
  begin_dialling(descriptors[0], false, -1);
  begin_listening(descriptors[1], false);
  for (double deadline = test_seconds() + 10; test_seconds() < deadline;) {
    bool dialled = step(&dialler);
    if (step(&listener) && dialled) return;
  }
  cr_assert_fail("the handshake hangs");
}

void expect_refusal(const end *self, plait_status status, const char *words) {
  cr_assert_eq(self->result, PLAIT_HANDSHAKE_FAILED);
  cr_assert_eq(self->handshake.status, status, "%s", self->message);
  cr_assert(strstr(self->message, words), "\"%s\" lacks \"%s\"", self->message, words);
}

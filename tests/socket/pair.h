/* Two ends of a real connection in one process, and their handshake. */
#ifndef PLAIT_TESTS_SOCKET_PAIR_H
#define PLAIT_TESTS_SOCKET_PAIR_H

#include <criterion/criterion.h>

#include "socket/handshake.h"

typedef struct {
  plait_credentials credentials;
  plait_identity identity;
  plait_handshake handshake;
  plait_handshake_result result;
  char message[PLAIT_ERROR_CAPACITY];
} end;

/* Rank 0 and rank 1 of one job of two, with no secret. */
extern end dialler, listener;

void pair_prepare(void);
void pair_leave(void);
/* Skips the test in a build without OpenSSL. */
void pair_protect(bool tls);

/* Over loopback. */
void connect_sockets(int descriptors[2]);
void begin_dialling(int descriptor, bool local, int passed_descriptor);
void begin_listening(int descriptor, bool local);

/* One step, unless that end has finished. An end that fails closes. True if it has finished. */
bool step(end *self);
/* Steps until it finishes, or fails the test. */
void finish(end *self);
/* Connects the ends over TCP, and steps both until they finish. */
void shake_hands(void);
void expect_refusal(const end *self, plait_status status, const char *words);

void await_socket(int descriptor, short events);

#endif

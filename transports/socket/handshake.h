/* The handshake that opens every connection. Each end learns who the other is, and that it belongs
 * to the job.
 *
 *   1. dialler   request: job, ranks, payload, nonce, proof
 *   2. listener  answer: a refusal, or its payload, nonce and proof
 *   3. both      with PLAIT_TLS, over TCP: the TLS handshake
 *   4. dialler   confirmation: proof, passed descriptor
 *   5. listener  confirmation: proof
 *
 * Each proof is an HMAC of the request and the answer, under a label of its own, so none can be
 * replayed or reflected. An end starts to use the connection only once it has the other's
 * confirmation. Until the dialler has sent its own, either end may safely drop the connection. */
#ifndef PLAIT_SOCKET_HANDSHAKE_H
#define PLAIT_SOCKET_HANDSHAKE_H

#include "socket/credentials.h"

enum {
  /* Raise it with any change to what travels between ranks, in whichever layer. */
  PLAIT_WIRE_VERSION = 5,
  PLAIT_HANDSHAKE_JOB_BYTES = 16,
  PLAIT_HANDSHAKE_PAYLOAD_BYTES = 32,
};

/* The fuzzers' seeds hold a version, and must not be refused for it after every change. */
#ifdef PLAIT_FUZZED_WIRE_VERSION
#define PLAIT_WIRE_VERSION PLAIT_FUZZED_WIRE_VERSION
#endif

/* One end of a connection. The payload is the caller's, and is not encrypted. */
typedef struct {
  uint8_t job[PLAIT_HANDSHAKE_JOB_BYTES];
  int32_t rank;
  uint8_t payload[PLAIT_HANDSHAKE_PAYLOAD_BYTES];
} plait_identity;

/* A request or an answer, in the host's byte order. No version may change what precedes `kind`. */
typedef struct {
  char magic[6];
  uint16_t version;
  char release[16];
  uint16_t kind, protection;
  int32_t to;
  plait_identity from;
  uint8_t nonce[16];
  uint8_t proof[PLAIT_KEY_BYTES];
} plait_handshake_message;

typedef struct {
  /* Once the handshake is done, plait_handshake_take moves these two out. */
  plait_stream stream;
  int received_descriptor; /* or -1 */

  plait_identity peer; /* valid once `identified` */
  /* The peer's request or answer was in order. A request may still be a replay. */
  bool identified;

  /* These three describe PLAIT_HANDSHAKE_FAILED. */
  plait_status status;
  int code;           /* the errno, if a system call was the cause */
  bool other_version; /* the peer has another wire version */

  plait_credentials *credentials;
  plait_identity self;
  int32_t rank_limit;
  int descriptor_to_pass; /* borrowed, or -1 */
  bool dialling, local;
  int stage;
  size_t moved; /* bytes of this stage's message */
  plait_handshake_message request, answer;
  struct {
    uint8_t proof[PLAIT_KEY_BYTES];
    uint8_t has_descriptor;
  } confirmation; /* the dialler's, and then the listener's */
  uint8_t own_proof[PLAIT_KEY_BYTES], expected_proof[PLAIT_KEY_BYTES]; /* for the confirmations */
} plait_handshake;

typedef enum {
  /* Step again once stream.descriptor is ready for this, or has an error. */
  PLAIT_HANDSHAKE_READ,
  PLAIT_HANDSHAKE_WRITE,
  /* Once, to a dialler: the right peer has answered. Step again to go on, or close instead. */
  PLAIT_HANDSHAKE_IDENTIFIED,
  PLAIT_HANDSHAKE_DONE,
  /* The rest are final, and plait_last_error has a phrase such as "it has another PLAIT_SECRET". */
  PLAIT_HANDSHAKE_REDIAL, /* the peer had no room or time for it, so dial again */
  PLAIT_HANDSHAKE_CLOSED, /* the other end closed it before saying who it is */
  PLAIT_HANDSHAKE_FAILED,
} plait_handshake_result;

/* Both take `descriptor`, and borrow the credentials. `local` says that it is a Unix socket, whose
 * peer must be the same user and which is never encrypted.
 *
 * A dialled TCP socket may still be connecting: a refusal is then PLAIT_ERR_PEER_LOST, as are
 * another protocol, another job and another rank. A different secret, TLS setting, user or wire
 * version is PLAIT_ERR_AUTH. `passed_descriptor` is borrowed, and is -1 or a descriptor to hand to
 * a local peer. */
void plait_handshake_dial(plait_handshake *handshake, plait_credentials *credentials,
                          int descriptor, bool local, const plait_identity *self, int32_t peer,
                          int passed_descriptor);
/* Accepts the ranks of this job from 0 to `rank_limit` - 1. */
void plait_handshake_accept(plait_handshake *handshake, plait_credentials *credentials,
                            int descriptor, bool local, const plait_identity *self,
                            int32_t rank_limit);

/* Goes as far as it can without blocking. It reads nothing past the handshake. */
plait_handshake_result plait_handshake_step(plait_handshake *handshake);

/* After PLAIT_HANDSHAKE_DONE: moves the stream out, and also the received descriptor unless
 * `received_descriptor` is NULL. */
plait_stream plait_handshake_take(plait_handshake *handshake, int *received_descriptor);

/* Closes what was not taken. A listener that has yet to answer tells the dialler to redial. */
void plait_handshake_close(plait_handshake *handshake);

#endif

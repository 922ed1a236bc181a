/* The handshake as a resumable sequence of stages, one list for each end. */
#include "socket/handshake.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "os/error_text.h"
#include "os/socket.h"

static const char magic[6] = "plait";

typedef enum { OPEN, SECRET, ENCRYPTED } protection;

typedef enum {
  REQUEST,
  ACCEPTED,
  BUSY,
  OTHER_VERSION,
  OTHER_USER,
  OTHER_JOB,
  OTHER_RANK,
  OTHER_PROTECTION,
  OTHER_SECRET,
  OTHER_PROTOCOL,
} kind;

typedef enum {
  FOR_REQUEST,
  FOR_ANSWER,
  FOR_TLS,
  FOR_DIALLER_CONFIRMATION,
  FOR_LISTENER_CONFIRMATION
} label;

/* All that a proof covers. */
typedef struct {
  uint32_t label;
  plait_handshake_message request, answer;
} transcript;

_Static_assert(sizeof(plait_handshake_message) == 132,
               "padding would travel, and escape the proofs");

/* A stage that is complete says so as the whole handshake does. */
#define NEXT PLAIT_HANDSHAKE_DONE

static plait_handshake_result fail(plait_handshake *handshake, plait_status status) {
  handshake->status = status;
  return PLAIT_HANDSHAKE_FAILED;
}

static plait_handshake_result proceed(plait_handshake *handshake, plait_status status) {
  return status == PLAIT_OK ? NEXT : fail(handshake, status);
}

static protection protection_of(const plait_handshake *handshake) {
  if (!handshake->credentials->secret) return OPEN;
  return handshake->credentials->tls && !handshake->local ? ENCRYPTED : SECRET;
}

static transcript make_transcript(const plait_handshake *handshake, label use) {
  transcript text = {use, handshake->request, handshake->answer};
  memset(text.request.proof, 0, sizeof text.request.proof);
  memset(text.answer.proof, 0, sizeof text.answer.proof);
  return text;
}

static plait_status prove(const plait_handshake *handshake, label use, uint8_t *proof) {
  transcript text = make_transcript(handshake, use);
  return plait_credentials_prove(handshake->credentials, &text, sizeof text, proof);
}

/* A message that is safe to send to a peer that has proved nothing. */
static plait_handshake_message bare_message(const plait_handshake *handshake, kind what) {
  plait_handshake_message message = {.version = PLAIT_WIRE_VERSION,
                                     .release = PLAIT_VERSION,
                                     .kind = what,
                                     .protection = protection_of(handshake)};
  memcpy(message.magic, magic, sizeof magic);
  return message;
}

static plait_status compose(plait_handshake *handshake, plait_handshake_message *message,
                            kind what) {
  *message = bare_message(handshake, what);
  message->from = handshake->self;
  message->to = handshake->peer.rank;
  if (handshake->credentials->secret && getentropy(message->nonce, sizeof message->nonce) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  return prove(handshake, what == REQUEST ? FOR_REQUEST : FOR_ANSWER, message->proof);
}

/* Sets the last error for a refusal. The text is right whichever end has refused. */
static plait_handshake_result explain(plait_handshake *handshake, kind refusal,
                                      const plait_handshake_message *theirs) {
  static const char *const settings[] = {[OPEN] = "no PLAIT_SECRET",
                                         [SECRET] = "PLAIT_SECRET without PLAIT_TLS",
                                         [ENCRYPTED] = "PLAIT_SECRET with PLAIT_TLS"};
  char release[sizeof theirs->release + 1] = "";
  switch (refusal) {
    case BUSY:
      plait_error_set("it is too busy to accept a connection");
      return PLAIT_HANDSHAKE_REDIAL;
    case OTHER_VERSION:
      handshake->other_version = theirs->version != PLAIT_WIRE_VERSION;
      for (size_t i = 0; i < sizeof theirs->release && isgraph((uint8_t)theirs->release[i]); i++)
        release[i] = theirs->release[i];
      return fail(handshake,
                  plait_fail(PLAIT_ERR_AUTH,
                             "it runs plait %s with wire version %u, but this rank runs plait %s "
                             "with wire version %d",
                             release, theirs->version, PLAIT_VERSION, PLAIT_WIRE_VERSION));
    case OTHER_USER:
      return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "it runs as another user"));
    case OTHER_JOB:
      return fail(handshake, plait_fail(PLAIT_ERR_PEER_LOST, "it belongs to another job"));
    case OTHER_RANK:
      return fail(handshake, plait_fail(PLAIT_ERR_PEER_LOST, "it is not the expected rank"));
    case OTHER_SECRET:
      return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "it has another PLAIT_SECRET"));
    case OTHER_PROTECTION:
      if (theirs->protection >= PLAIT_LENGTH(settings)) break;
      return fail(handshake,
                  plait_fail(PLAIT_ERR_AUTH, "it has %s, but this rank has %s",
                             settings[theirs->protection], settings[protection_of(handshake)]));
    default:
      break;
  }
  return fail(handshake, plait_fail(PLAIT_ERR_PEER_LOST, "it does not speak plait's protocol"));
}

/* A new socket has room for it, and if it is lost the dialler still sees the connection close. */
static void send_refusal(plait_handshake *handshake, kind refusal) {
  plait_handshake_message answer = bare_message(handshake, refusal);
  plait_stream_send(&handshake->stream, &(struct iovec){&answer, sizeof answer}, 1);
  handshake->answer = answer;
}

static plait_handshake_result reject(plait_handshake *handshake, kind refusal) {
  if (handshake->dialling) return explain(handshake, refusal, &handshake->answer);
  if (refusal == OTHER_PROTOCOL)
    handshake->answer.kind = OTHER_PROTOCOL;
  else
    send_refusal(handshake, refusal);
  return explain(handshake, refusal, &handshake->request);
}

/* What a stream's errno means for the handshake. */
static plait_handshake_result broken(plait_handshake *handshake) {
  int code = errno;
  if (code == 0 || plait_is_reset(code)) {
    plait_error_set("it closed the connection");
    return handshake->identified && handshake->dialling ? PLAIT_HANDSHAKE_REDIAL
                                                        : PLAIT_HANDSHAKE_CLOSED;
  }
  handshake->code = code;
  if (code == EPROTO) return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "TLS failed"));
  char text[128];
  plait_error_set("%s", plait_os_error_text(code, text, sizeof text));
  /* The kernel limits the descriptors in flight, and their receivers will make room. */
  if (code == ETOOMANYREFS) return PLAIT_HANDSHAKE_REDIAL;
  return fail(handshake, PLAIT_ERR_PEER_LOST);
}

static plait_handshake_result send_message(plait_handshake *handshake, void *message, size_t size,
                                           int passed_descriptor) {
  while (handshake->moved < size) {
    struct iovec rest = {(char *)message + handshake->moved, size - handshake->moved};
    ssize_t sent = passed_descriptor >= 0 && handshake->moved == 0
                       ? plait_stream_outcome(plait_send_descriptor(
                             handshake->stream.descriptor, message, size, passed_descriptor))
                       : plait_stream_send(&handshake->stream, &rest, 1);
    if (sent <= 0) return sent ? broken(handshake) : PLAIT_HANDSHAKE_WRITE;
    handshake->moved += (size_t)sent;
  }
  return NEXT;
}

static plait_handshake_result receive_message(plait_handshake *handshake, void *message,
                                              size_t size, bool with_descriptor) {
  while (handshake->moved < size) {
    struct iovec rest = {(char *)message + handshake->moved, size - handshake->moved};
    ssize_t received =
        with_descriptor && handshake->moved == 0
            ? plait_stream_outcome(plait_receive_descriptor(handshake->stream.descriptor, message,
                                                            size, &handshake->received_descriptor))
            : plait_stream_receive(&handshake->stream, &rest, 1);
    if (received <= 0) return received ? broken(handshake) : PLAIT_HANDSHAKE_READ;
    handshake->moved += (size_t)received;
  }
  return NEXT;
}

/* The magic and the version are checked as soon as they arrive, since another version's message
 * may have any length. */
static plait_handshake_result receive_identity(plait_handshake *handshake) {
  plait_handshake_message *message = handshake->dialling ? &handshake->answer : &handshake->request;
  plait_handshake_result result = receive_message(handshake, message, sizeof *message, false);
  if (memcmp(message->magic, magic, PLAIT_MIN(handshake->moved, sizeof magic)) != 0)
    return reject(handshake, OTHER_PROTOCOL);
  if (handshake->moved >= offsetof(plait_handshake_message, kind) &&
      message->version != PLAIT_WIRE_VERSION)
    return reject(handshake, OTHER_VERSION);
  return result;
}

static plait_handshake_result check_user(plait_handshake *handshake) {
  if (!handshake->local) return NEXT;
  uid_t user;
  if (!plait_os_socket_peer_user(handshake->stream.descriptor, &user))
    return fail(handshake, plait_fail_system(errno, "cannot learn its user"));
  return user == geteuid() ? NEXT : reject(handshake, OTHER_USER);
}

/* Without a secret the job's identifier is all that keeps other processes out, so it too is
 * compared in constant time. */
static bool same_job(const plait_identity *a, const plait_identity *b) {
  uint8_t first[PLAIT_KEY_BYTES] = {0}, second[PLAIT_KEY_BYTES] = {0};
  memcpy(first, a->job, sizeof a->job);
  memcpy(second, b->job, sizeof b->job);
  return plait_proofs_equal(first, second);
}

static plait_handshake_result check_identity(plait_handshake *handshake) {
  bool dialling = handshake->dialling;
  const plait_handshake_message *theirs = dialling ? &handshake->answer : &handshake->request;
  if (theirs->kind != (dialling ? ACCEPTED : REQUEST))
    return reject(handshake, dialling ? theirs->kind : OTHER_PROTOCOL);
  if (!same_job(&theirs->from, &handshake->self)) return reject(handshake, OTHER_JOB);
  int32_t rank = theirs->from.rank;
  bool expected =
      dialling ? rank == handshake->peer.rank : rank >= 0 && rank < handshake->rank_limit;
  if (!expected || theirs->to != handshake->self.rank) return reject(handshake, OTHER_RANK);
  if (theirs->protection != protection_of(handshake)) return reject(handshake, OTHER_PROTECTION);
  uint8_t proof[PLAIT_KEY_BYTES];
  plait_status status = prove(handshake, dialling ? FOR_ANSWER : FOR_REQUEST, proof);
  if (status != PLAIT_OK) return fail(handshake, status);
  if (!plait_proofs_equal(theirs->proof, proof)) return reject(handshake, OTHER_SECRET);
  handshake->peer = theirs->from;
  handshake->identified = true;
  return NEXT;
}

static plait_handshake_result write_request(plait_handshake *handshake) {
  return proceed(handshake, compose(handshake, &handshake->request, REQUEST));
}

static plait_handshake_result send_request(plait_handshake *handshake) {
  plait_handshake_result result =
      send_message(handshake, &handshake->request, sizeof handshake->request, -1);
  /* A listener that has closed may have left its reason. */
  return result == PLAIT_HANDSHAKE_CLOSED ? NEXT : result;
}

static plait_handshake_result write_answer(plait_handshake *handshake) {
  return proceed(handshake, compose(handshake, &handshake->answer, ACCEPTED));
}

static plait_handshake_result send_answer(plait_handshake *handshake) {
  return send_message(handshake, &handshake->answer, sizeof handshake->answer, -1);
}

static plait_handshake_result report_identified(plait_handshake *handshake) {
  return handshake->moved++ ? NEXT : PLAIT_HANDSHAKE_IDENTIFIED;
}

static plait_handshake_result start_tls(plait_handshake *handshake) {
  if (protection_of(handshake) != ENCRYPTED) return NEXT;
  transcript text = make_transcript(handshake, FOR_TLS);
  return proceed(handshake, plait_credentials_encrypt(handshake->credentials, &text, sizeof text,
                                                      handshake->dialling, &handshake->stream));
}

static plait_handshake_result negotiate_tls(plait_handshake *handshake) {
#ifdef PLAIT_HAVE_OPENSSL
  bool writing = false;
  int result = handshake->stream.tls ? plait_tls_negotiate(handshake->stream.tls, &writing) : 1;
  if (result < 0) return broken(handshake);
  if (result == 0) return writing ? PLAIT_HANDSHAKE_WRITE : PLAIT_HANDSHAKE_READ;
#endif
  (void)handshake;
  return NEXT;
}

/* Both proofs are computed now. Once the listener uses the connection, only the network may still
 * make the dialler fail. */
static plait_handshake_result prepare_proofs(plait_handshake *handshake) {
  bool dialling = handshake->dialling;
  plait_status status =
      prove(handshake, dialling ? FOR_DIALLER_CONFIRMATION : FOR_LISTENER_CONFIRMATION,
            handshake->own_proof);
  if (status == PLAIT_OK)
    status = prove(handshake, dialling ? FOR_LISTENER_CONFIRMATION : FOR_DIALLER_CONFIRMATION,
                   handshake->expected_proof);
  return proceed(handshake, status);
}

static plait_handshake_result send_confirmation(plait_handshake *handshake) {
  memcpy(handshake->confirmation.proof, handshake->own_proof, sizeof handshake->own_proof);
  handshake->confirmation.has_descriptor = handshake->descriptor_to_pass >= 0;
  return send_message(handshake, &handshake->confirmation, sizeof handshake->confirmation,
                      handshake->descriptor_to_pass);
}

static plait_handshake_result receive_confirmation(plait_handshake *handshake) {
  return receive_message(handshake, &handshake->confirmation, sizeof handshake->confirmation,
                         handshake->local && !handshake->dialling);
}

static plait_handshake_result check_confirmation(plait_handshake *handshake) {
  if (handshake->confirmation.has_descriptor != (handshake->received_descriptor >= 0)) {
    handshake->code = EMFILE;
    return fail(handshake, plait_fail(PLAIT_ERR_SYSTEM, "no descriptor is free for its memory"));
  }
  if (plait_proofs_equal(handshake->confirmation.proof, handshake->expected_proof)) return NEXT;
  return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "it failed to prove that it has PLAIT_SECRET"));
}

typedef plait_handshake_result (*stage)(plait_handshake *handshake);

static const stage dialler_stages[] = {
    check_user,           write_request,      send_request,  receive_identity, check_identity,
    report_identified,    start_tls,          negotiate_tls, prepare_proofs,   send_confirmation,
    receive_confirmation, check_confirmation, NULL};

static const stage listener_stages[] = {check_user,         receive_identity,  check_identity,
                                        write_answer,       send_answer,       start_tls,
                                        negotiate_tls,      prepare_proofs,    receive_confirmation,
                                        check_confirmation, send_confirmation, NULL};

void plait_handshake_accept(plait_handshake *handshake, plait_credentials *credentials,
                            int descriptor, bool local, const plait_identity *self,
                            int32_t rank_limit) {
  *handshake = (plait_handshake){.stream = {.descriptor = descriptor},
                                 .received_descriptor = -1,
                                 .credentials = credentials,
                                 .self = *self,
                                 .rank_limit = rank_limit,
                                 .descriptor_to_pass = -1,
                                 .local = local};
}

void plait_handshake_dial(plait_handshake *handshake, plait_credentials *credentials,
                          int descriptor, bool local, const plait_identity *self, int32_t peer,
                          int passed_descriptor) {
  plait_handshake_accept(handshake, credentials, descriptor, local, self, 0);
  handshake->dialling = true;
  handshake->peer.rank = peer;
  handshake->descriptor_to_pass = local ? passed_descriptor : -1;
}

plait_handshake_result plait_handshake_step(plait_handshake *handshake) {
  PLAIT_ASSERT(handshake->stream.descriptor >= 0);
  const stage *stages = handshake->dialling ? dialler_stages : listener_stages;
  for (; stages[handshake->stage]; handshake->stage++, handshake->moved = 0) {
    plait_handshake_result result = stages[handshake->stage](handshake);
    if (result != NEXT) return result;
  }
  return PLAIT_HANDSHAKE_DONE;
}

plait_stream plait_handshake_take(plait_handshake *handshake, int *received_descriptor) {
  plait_stream stream = handshake->stream;
  handshake->stream = (plait_stream){.descriptor = -1};
#ifdef PLAIT_HAVE_OPENSSL
  if (stream.tls) plait_tls_read_ahead(stream.tls);
#endif
  if (received_descriptor) {
    *received_descriptor = handshake->received_descriptor;
    handshake->received_descriptor = -1;
  }
  return stream;
}

void plait_handshake_close(plait_handshake *handshake) {
  bool unanswered = !handshake->dialling && handshake->answer.kind == REQUEST;
  if (unanswered && handshake->stream.descriptor >= 0) send_refusal(handshake, BUSY);
  plait_stream_close(&handshake->stream);
  plait_close(handshake->received_descriptor);
  handshake->received_descriptor = -1;
}

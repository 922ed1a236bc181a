/* The handshake as a resumable sequence of stages, one list for each end. */
#include "socket/handshake.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/descriptor.h"

static const char magic[6] = "plait";

typedef enum { OPEN, SECRET, ENCRYPTED } protection;

typedef enum {
  HELLO,
  ACCEPTED,
  BUSY,
  OTHER_VERSION,
  OTHER_USER,
  OTHER_JOB,
  OTHER_RANK,
  OTHER_PROTECTION,
  OTHER_SECRET,
  RUBBISH,
} kind;

typedef enum { FOR_HELLO, FOR_ANSWER, FOR_TLS, FOR_CONFIRMATION, FOR_WELCOME } label;

/* All that a proof covers. */
typedef struct {
  uint32_t label;
  plait_greeting hello, answer;
} transcript;

_Static_assert(sizeof(plait_greeting) == 132, "padding would travel, and escape the proofs");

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

static transcript transcribe(const plait_handshake *handshake, label purpose) {
  transcript text = {purpose, handshake->hello, handshake->answer};
  memset(text.hello.proof, 0, sizeof text.hello.proof);
  memset(text.answer.proof, 0, sizeof text.answer.proof);
  return text;
}

static plait_status prove(const plait_handshake *handshake, label purpose, uint8_t *proof) {
  transcript text = transcribe(handshake, purpose);
  return plait_credentials_prove(handshake->credentials, &text, sizeof text, proof);
}

/* Says nothing that a stranger may not know. */
static plait_greeting bare_greeting(const plait_handshake *handshake, kind what) {
  plait_greeting greeting = {.version = PLAIT_WIRE_VERSION,
                             .release = PLAIT_VERSION,
                             .kind = what,
                             .protection = protection_of(handshake)};
  memcpy(greeting.magic, magic, sizeof magic);
  return greeting;
}

static plait_status compose(plait_handshake *handshake, plait_greeting *greeting, kind what) {
  *greeting = bare_greeting(handshake, what);
  greeting->from = handshake->self;
  greeting->to = handshake->peer.rank;
  if (handshake->credentials->secret &&
      getrandom(greeting->nonce, sizeof greeting->nonce, 0) != sizeof greeting->nonce)
    return plait_fail_system(errno, "cannot get random bytes");
  return prove(handshake, what == HELLO ? FOR_HELLO : FOR_ANSWER, greeting->proof);
}

/* Words for a verdict, which read the same whichever end reached it. */
static plait_handshake_result explain(plait_handshake *handshake, kind verdict,
                                      const plait_greeting *theirs) {
  static const char *const settings[] = {[OPEN] = "no PLAIT_SECRET",
                                         [SECRET] = "PLAIT_SECRET without PLAIT_TLS",
                                         [ENCRYPTED] = "PLAIT_SECRET with PLAIT_TLS"};
  char release[sizeof theirs->release + 1] = "";
  switch (verdict) {
    case BUSY:
      plait_error_set("it is too busy to admit a connection");
      return PLAIT_HANDSHAKE_REDIAL;
    case OTHER_VERSION:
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
static void send_verdict(plait_handshake *handshake, kind verdict) {
  plait_greeting answer = bare_greeting(handshake, verdict);
  plait_stream_send(&handshake->stream, &(struct iovec){&answer, sizeof answer}, 1);
  handshake->answer = answer;
}

static plait_handshake_result reject(plait_handshake *handshake, kind verdict) {
  if (handshake->dialling) return explain(handshake, verdict, &handshake->answer);
  if (verdict == RUBBISH)
    handshake->answer.kind = RUBBISH;
  else
    send_verdict(handshake, verdict);
  return explain(handshake, verdict, &handshake->hello);
}

static bool means_closed(int code) { return code == 0 || code == ECONNRESET || code == EPIPE; }

/* What a stream's errno means for the handshake. */
static plait_handshake_result broken(plait_handshake *handshake) {
  int code = handshake->code = errno;
  if (means_closed(code)) {
    plait_error_set("it closed the connection");
    return handshake->known && handshake->dialling ? PLAIT_HANDSHAKE_REDIAL
                                                   : PLAIT_HANDSHAKE_CLOSED;
  }
  if (code == EPROTO) return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "TLS failed"));
  char words[128];
  plait_error_set("%s", strerror_r(code, words, sizeof words));
  /* The kernel limits the descriptors in flight, and their receivers will make room. */
  if (code == ETOOMANYREFS) return PLAIT_HANDSHAKE_REDIAL;
  return fail(handshake, PLAIT_ERR_PEER_LOST);
}

static plait_handshake_result send_message(plait_handshake *handshake, void *message, size_t size,
                                           int parcel) {
  while (handshake->moved < size) {
    struct iovec rest = {(char *)message + handshake->moved, size - handshake->moved};
    ssize_t sent = parcel >= 0 && handshake->moved == 0
                       ? plait_stream_outcome(plait_send_descriptor(handshake->stream.descriptor,
                                                                    message, size, parcel))
                       : plait_stream_send(&handshake->stream, &rest, 1);
    if (sent <= 0) return sent ? broken(handshake) : PLAIT_HANDSHAKE_WRITE;
    handshake->moved += (size_t)sent;
  }
  return NEXT;
}

static plait_handshake_result receive_message(plait_handshake *handshake, void *message,
                                              size_t size, bool with_parcel) {
  while (handshake->moved < size) {
    struct iovec rest = {(char *)message + handshake->moved, size - handshake->moved};
    ssize_t received = with_parcel && handshake->moved == 0
                           ? plait_stream_outcome(plait_receive_descriptor(
                                 handshake->stream.descriptor, message, size, &handshake->parcel))
                           : plait_stream_receive(&handshake->stream, &rest, 1);
    if (received <= 0) return received ? broken(handshake) : PLAIT_HANDSHAKE_READ;
    handshake->moved += (size_t)received;
  }
  return NEXT;
}

/* The opening is judged as it comes, since another version's greeting may be of any length. */
static plait_handshake_result receive_greeting(plait_handshake *handshake) {
  plait_greeting *greeting = handshake->dialling ? &handshake->answer : &handshake->hello;
  plait_handshake_result result = receive_message(handshake, greeting, sizeof *greeting, false);
  if (memcmp(greeting->magic, magic, PLAIT_MIN(handshake->moved, sizeof magic)) != 0)
    return reject(handshake, RUBBISH);
  if (handshake->moved >= offsetof(plait_greeting, kind) && greeting->version != PLAIT_WIRE_VERSION)
    return reject(handshake, OTHER_VERSION);
  return result;
}

static plait_handshake_result check_user(plait_handshake *handshake) {
  if (!handshake->local) return NEXT;
  struct ucred peer;
  socklen_t size = sizeof peer;
  if (getsockopt(handshake->stream.descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return fail(handshake, plait_fail_system(errno, "cannot learn its user"));
  return peer.uid == geteuid() ? NEXT : reject(handshake, OTHER_USER);
}

/* Without a secret the job's identifier is all that keeps strangers out, so it too is compared in
 * constant time. */
static bool same_job(const plait_party *a, const plait_party *b) {
  uint8_t first[PLAIT_KEY_BYTES] = {0}, second[PLAIT_KEY_BYTES] = {0};
  memcpy(first, a->job, sizeof a->job);
  memcpy(second, b->job, sizeof b->job);
  return plait_proofs_equal(first, second);
}

static plait_handshake_result check_greeting(plait_handshake *handshake) {
  bool dialling = handshake->dialling;
  const plait_greeting *theirs = dialling ? &handshake->answer : &handshake->hello;
  if (theirs->kind != (dialling ? ACCEPTED : HELLO))
    return reject(handshake, dialling ? theirs->kind : RUBBISH);
  if (!same_job(&theirs->from, &handshake->self)) return reject(handshake, OTHER_JOB);
  int32_t rank = theirs->from.rank;
  bool expected =
      dialling ? rank == handshake->peer.rank : rank >= 0 && rank < handshake->rank_limit;
  if (!expected || theirs->to != handshake->self.rank) return reject(handshake, OTHER_RANK);
  if (theirs->protection != protection_of(handshake)) return reject(handshake, OTHER_PROTECTION);
  uint8_t proof[PLAIT_KEY_BYTES];
  plait_status status = prove(handshake, dialling ? FOR_ANSWER : FOR_HELLO, proof);
  if (status != PLAIT_OK) return fail(handshake, status);
  if (!plait_proofs_equal(theirs->proof, proof)) return reject(handshake, OTHER_SECRET);
  handshake->peer = theirs->from;
  handshake->known = true;
  return NEXT;
}

static plait_handshake_result write_hello(plait_handshake *handshake) {
  return proceed(handshake, compose(handshake, &handshake->hello, HELLO));
}

static plait_handshake_result send_hello(plait_handshake *handshake) {
  plait_handshake_result result =
      send_message(handshake, &handshake->hello, sizeof handshake->hello, -1);
  /* A listener that has closed may have left its reason. */
  return result == PLAIT_HANDSHAKE_CLOSED ? NEXT : result;
}

static plait_handshake_result write_answer(plait_handshake *handshake) {
  return proceed(handshake, compose(handshake, &handshake->answer, ACCEPTED));
}

static plait_handshake_result send_answer(plait_handshake *handshake) {
  return send_message(handshake, &handshake->answer, sizeof handshake->answer, -1);
}

static plait_handshake_result offer_choice(plait_handshake *handshake) {
  return handshake->moved++ ? NEXT : PLAIT_HANDSHAKE_ANSWERED;
}

static plait_handshake_result start_tls(plait_handshake *handshake) {
  if (protection_of(handshake) != ENCRYPTED) return NEXT;
  transcript text = transcribe(handshake, FOR_TLS);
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

/* Both at once, so that nothing but the network can fail a dialler whose listener is committed. */
static plait_handshake_result prepare_seals(plait_handshake *handshake) {
  bool dialling = handshake->dialling;
  plait_status status =
      prove(handshake, dialling ? FOR_CONFIRMATION : FOR_WELCOME, handshake->own_proof);
  if (status == PLAIT_OK)
    status = prove(handshake, dialling ? FOR_WELCOME : FOR_CONFIRMATION, handshake->expected_proof);
  return proceed(handshake, status);
}

static plait_handshake_result send_seal(plait_handshake *handshake) {
  memcpy(handshake->seal.proof, handshake->own_proof, sizeof handshake->own_proof);
  handshake->seal.has_parcel = handshake->outgoing_parcel >= 0;
  return send_message(handshake, &handshake->seal, sizeof handshake->seal,
                      handshake->outgoing_parcel);
}

static plait_handshake_result receive_seal(plait_handshake *handshake) {
  return receive_message(handshake, &handshake->seal, sizeof handshake->seal,
                         handshake->local && !handshake->dialling);
}

static plait_handshake_result check_seal(plait_handshake *handshake) {
  if (handshake->seal.has_parcel != (handshake->parcel >= 0))
    return fail(handshake, plait_fail(PLAIT_ERR_SYSTEM, "no descriptor is free for its memory"));
  if (plait_proofs_equal(handshake->seal.proof, handshake->expected_proof)) return NEXT;
  return fail(handshake, plait_fail(PLAIT_ERR_AUTH, "it failed to prove that it has PLAIT_SECRET"));
}

typedef plait_handshake_result (*stage)(plait_handshake *handshake);

static const stage dialler_stages[] = {
    check_user,   write_hello, send_hello,    receive_greeting, check_greeting,
    offer_choice, start_tls,   negotiate_tls, prepare_seals,    send_seal,
    receive_seal, check_seal,  NULL};

static const stage listener_stages[] = {
    check_user,    receive_greeting, check_greeting, write_answer, send_answer, start_tls,
    negotiate_tls, prepare_seals,    receive_seal,   check_seal,   send_seal,   NULL};

void plait_handshake_accept(plait_handshake *handshake, plait_credentials *credentials,
                            int descriptor, bool local, const plait_party *self,
                            int32_t rank_limit) {
  *handshake = (plait_handshake){.stream = {.descriptor = descriptor},
                                 .parcel = -1,
                                 .credentials = credentials,
                                 .self = *self,
                                 .rank_limit = rank_limit,
                                 .outgoing_parcel = -1,
                                 .local = local};
}

void plait_handshake_dial(plait_handshake *handshake, plait_credentials *credentials,
                          int descriptor, bool local, const plait_party *self, int32_t peer,
                          int parcel) {
  plait_handshake_accept(handshake, credentials, descriptor, local, self, 0);
  handshake->dialling = true;
  handshake->peer.rank = peer;
  handshake->outgoing_parcel = local ? parcel : -1;
}

plait_handshake_result plait_handshake_step(plait_handshake *handshake) {
  const stage *stages = handshake->dialling ? dialler_stages : listener_stages;
  for (; stages[handshake->stage]; handshake->stage++, handshake->moved = 0) {
    plait_handshake_result result = stages[handshake->stage](handshake);
    if (result != NEXT) return result;
  }
  return PLAIT_HANDSHAKE_DONE;
}

plait_stream plait_handshake_take(plait_handshake *handshake, int *parcel) {
  plait_stream stream = handshake->stream;
  handshake->stream = (plait_stream){.descriptor = -1};
#ifdef PLAIT_HAVE_OPENSSL
  if (stream.tls) plait_tls_read_ahead(stream.tls);
#endif
  if (parcel) {
    *parcel = handshake->parcel;
    handshake->parcel = -1;
  }
  return stream;
}

void plait_handshake_close(plait_handshake *handshake) {
  bool unanswered = !handshake->dialling && handshake->answer.kind == HELLO;
  if (unanswered && handshake->stream.descriptor >= 0) send_verdict(handshake, BUSY);
  plait_stream_close(&handshake->stream);
  plait_close(handshake->parcel);
  handshake->parcel = -1;
}

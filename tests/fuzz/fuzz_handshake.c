/* The handshake, with the fuzzer between two real ends. After a byte of options and one for the
 * size of a piece, the input is XORed onto all that passes, so it reaches the stages behind the
 * proofs, and the seeds outlast a change of version. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "fuzz/fuzz.h"
#include "socket/handshake.h"

enum { WITH_SECRET = 1, WITH_TLS = 2, LOCAL = 4, RANKS = 4 };

typedef struct {
  plait_handshake handshake;
  plait_handshake_result result;
  int wire; /* the fuzzer's side of its socket */
} end;

static int make_socket_pair(end *self) {
  int pair[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  self->wire = pair[1];
  return pair[0];
}

/* True if anything passed. */
static bool pass(end *from, const end *to, size_t piece, fuzz_input *input, bool *damaged) {
  if (from->result < PLAIT_HANDSHAKE_DONE) from->result = plait_handshake_step(&from->handshake);
  uint8_t bytes[256];
  int passed_descriptor;
  ssize_t size = plait_receive_descriptor(from->wire, bytes, piece, &passed_descriptor);
  if (size <= 0) return from->result == PLAIT_HANDSHAKE_IDENTIFIED;
  for (ssize_t i = 0; i < size; i++) {
    uint8_t mask = take_byte(input);
    bytes[i] ^= mask;
    *damaged |= mask != 0;
  }
  if (passed_descriptor >= 0)
    plait_send_descriptor(to->wire, bytes, (size_t)size, passed_descriptor);
  else
    send(to->wire, bytes, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
  plait_close(passed_descriptor);
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static plait_credentials credentials; /* keeps its TLS context, which is slow to make */
  fuzz_input input = {bytes, size};
  uint8_t options = take_byte(&input);
  size_t piece = 256 - take_byte(&input);
  credentials.secret = options & WITH_SECRET ? "sesame" : NULL;
  credentials.tls = credentials.secret && options & WITH_TLS;
  int passed_descriptor = memfd_create("passed", MFD_CLOEXEC);

  end dialler = {0}, listener = {0};
  plait_identity first = {"job", 1, "payload"}, second = {"job", 2, ""};
  plait_handshake_dial(&dialler.handshake, &credentials, make_socket_pair(&dialler),
                       options & LOCAL, &first, second.rank, passed_descriptor);
  plait_handshake_accept(&listener.handshake, &credentials, make_socket_pair(&listener),
                         options & LOCAL, &second, RANKS);
  bool damaged = false;
  for (bool moving = true; moving;) {
    moving = pass(&dialler, &listener, piece, &input, &damaged);
    moving |= pass(&listener, &dialler, piece, &input, &damaged);
  }

  const plait_identity *accepted = &listener.handshake.peer;
  if (!damaged) REQUIRE(dialler.result == PLAIT_HANDSHAKE_DONE);
  if (damaged && credentials.secret && !credentials.tls)
    REQUIRE(dialler.result != PLAIT_HANDSHAKE_DONE);
  if (listener.result == PLAIT_HANDSHAKE_DONE) {
    REQUIRE(accepted->rank >= 0 && accepted->rank < RANKS);
    REQUIRE(!memcmp(accepted, &first, credentials.secret ? sizeof first : sizeof first.job));
  }
  plait_handshake_close(&dialler.handshake);
  plait_handshake_close(&listener.handshake);
  plait_close(dialler.wire);
  plait_close(listener.wire);
  plait_close(passed_descriptor);
  return 0;
}

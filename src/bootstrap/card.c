/* Checks what other ranks say about themselves. */
#include "bootstrap/card.h"

#include <stdio.h>
#include <string.h>

#include "socket/handshake.h"

_Static_assert(sizeof(plait_card) == 336, "a card has no padding, and changes with the version");

/* The text ends in time and can go into a message. */
static bool is_plain(const char *text, size_t capacity) {
  for (size_t i = 0; i < capacity; i++)
    if ((uint8_t)text[i] < ' ') return text[i] == '\0';
  return false;
}

bool plait_card_parse(const void *bytes, size_t size, plait_card *card) {
  plait_card parsed = {0};
  if (size < offsetof(plait_card, size)) return false;
  memcpy(&parsed, bytes, offsetof(plait_card, size));
  if (parsed.version == PLAIT_WIRE_VERSION) {
    if (size != sizeof parsed) return false;
    memcpy(&parsed, bytes, size);
    if (parsed.size > PLAIT_MAX_RANKS || parsed.rank >= parsed.size ||
        !plait_is_status(parsed.failure) || parsed.transport > PLAIT_TRANSPORT_MPI ||
        parsed.address_count > PLAIT_MAX_ADDRESSES ||
        !is_plain(parsed.hostname, sizeof parsed.hostname) ||
        !is_plain(parsed.socket_name, sizeof parsed.socket_name))
      return false;
  }
  *card = parsed;
  return parsed.rank >= 0;
}

plait_status plait_verdict_parse(const plait_verdict *verdict) {
  if (verdict->status == PLAIT_OK) return PLAIT_OK;
  if (!plait_is_status(verdict->status) || !is_plain(verdict->message, sizeof verdict->message))
    return plait_fail(PLAIT_ERR_MISMATCH, "rank 0's answer at start-up is malformed");
  return plait_fail(verdict->status, "%s", verdict->message);
}

plait_status plait_card_seal(plait_card *card, const char *secret) {
  card->sealed = secret != NULL;
  return plait_credentials_prove(&(plait_credentials){.secret = secret}, card,
                                 offsetof(plait_card, seal), card->seal);
}

static plait_status check_seal(const plait_card *mine, const plait_card *theirs,
                               const char *secret) {
  if (!secret != !theirs->sealed)
    return plait_fail(PLAIT_ERR_AUTH, "%s has a PLAIT_SECRET, but %s has none",
                      plait_card_describe(secret ? mine : theirs).text,
                      plait_card_describe(secret ? theirs : mine).text);
  plait_card expected = *theirs;
  plait_status status = plait_card_seal(&expected, secret);
  if (status != PLAIT_OK || plait_proofs_equal(expected.seal, theirs->seal)) return status;
  return plait_fail(PLAIT_ERR_AUTH, "%s and %s do not have the same PLAIT_SECRET",
                    plait_card_describe(theirs).text, plait_card_describe(mine).text);
}

plait_status plait_card_check(const plait_card *mine, const plait_card *theirs,
                              const char *secret) {
  if (theirs->version != mine->version)
    return plait_fail(PLAIT_ERR_MISMATCH,
                      "rank %d speaks wire version %u, but rank %d speaks %u: use one version of "
                      "plait on every rank",
                      theirs->rank, theirs->version, mine->rank, mine->version);
  plait_status status = check_seal(mine, theirs, secret);
  if (status != PLAIT_OK) return status;
  if (theirs->size != mine->size)
    return plait_fail(
        PLAIT_ERR_MISMATCH,
        "the ranks disagree on the job's size (WORLD_SIZE): %s says %d, but %s says %d",
        plait_card_describe(theirs).text, theirs->size, plait_card_describe(mine).text, mine->size);
  if (theirs->transport != mine->transport)
    return plait_fail(PLAIT_ERR_MISMATCH, "%s has PLAIT_TRANSPORT=%s, but %s has %s",
                      plait_card_describe(theirs).text, plait_transport_names[theirs->transport],
                      plait_card_describe(mine).text, plait_transport_names[mine->transport]);
  if (theirs->tls != mine->tls)
    return plait_fail(PLAIT_ERR_MISMATCH, "%s has PLAIT_TLS=%d, but %s has %d",
                      plait_card_describe(theirs).text, theirs->tls, plait_card_describe(mine).text,
                      mine->tls);
  if (theirs->failure == PLAIT_ERR_ABORTED)
    return plait_fail(PLAIT_ERR_ABORTED, "%s was interrupted during start-up",
                      plait_card_describe(theirs).text);
  if (theirs->failure != PLAIT_OK)
    return plait_fail(PLAIT_ERR_PEER_LOST, "%s failed during start-up with %s; its error says why",
                      plait_card_describe(theirs).text, plait_status_name(theirs->failure));
  return PLAIT_OK;
}

plait_status plait_card_check_all(const plait_card *mine, plait_card *all, const char *secret) {
  for (int32_t rank = 0; rank < mine->size; rank++) {
    plait_card *card = &all[rank];
    if (!plait_card_parse(card, sizeof *card, card) || card->rank != rank)
      return plait_fail(PLAIT_ERR_MISMATCH, "what came from rank %d at start-up is malformed",
                        rank);
    plait_status status = plait_card_check(mine, card, secret);
    if (status != PLAIT_OK) return status;
  }
  const plait_card *listed = &all[mine->rank];
  return plait_card_same_owner(listed, mine) ? PLAIT_OK : plait_card_clash(listed, mine);
}

bool plait_card_same_owner(const plait_card *a, const plait_card *b) {
  return memcmp(a->nonce, b->nonce, sizeof a->nonce) == 0;
}

plait_status plait_card_clash(const plait_card *a, const plait_card *b) {
  return plait_fail(PLAIT_ERR_MISMATCH,
                    "two processes claim rank %d: pid %d on %s and pid %d on %s; each needs a RANK "
                    "of its own, and each job a rendezvous of its own",
                    a->rank, a->pid, a->hostname, b->pid, b->hostname);
}

plait_card_name plait_card_describe(const plait_card *card) {
  plait_card_name name;
  (void)snprintf(name.text, sizeof name.text, "rank %d (%s, pid %d)", card->rank, card->hostname,
                 card->pid);
  return name;
}

static const char digits[] = "0123456789abcdef";

void plait_hex_encode(const void *bytes, size_t size, char *text) {
  for (size_t i = 0; i < size; i++) {
    *text++ = digits[((const uint8_t *)bytes)[i] >> 4];
    *text++ = digits[((const uint8_t *)bytes)[i] & 15];
  }
  *text = '\0';
}

bool plait_hex_decode(const char *text, void *bytes, size_t size) {
  if (strspn(text, digits) != 2 * size || text[2 * size]) return false;
  for (size_t i = 0; i < size; i++, text += 2)
    ((uint8_t *)bytes)[i] =
        (uint8_t)((strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits));
  return true;
}

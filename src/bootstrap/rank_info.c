/* Checks what other ranks say about themselves. */
#include "bootstrap/rank_info.h"

#include <stdio.h>
#include <string.h>

#include "socket/handshake.h"

_Static_assert(sizeof(plait_rank_info) == 336, "no padding, and a change needs a new wire version");

/* Whether the text is terminated and has no control characters, so that an error can quote it. */
static bool is_printable(const char *text, size_t capacity) {
  for (size_t i = 0; i < capacity; i++)
    if ((uint8_t)text[i] < ' ') return text[i] == '\0';
  return false;
}

bool plait_rank_info_parse(const void *bytes, size_t size, plait_rank_info *info) {
  plait_rank_info parsed = {0};
  if (size < offsetof(plait_rank_info, size)) return false;
  memcpy(&parsed, bytes, offsetof(plait_rank_info, size));
  if (parsed.version == PLAIT_WIRE_VERSION) {
    if (size != sizeof parsed) return false;
    memcpy(&parsed, bytes, size);
    if (parsed.size > PLAIT_MAX_RANKS || parsed.rank >= parsed.size ||
        !plait_is_status(parsed.failure) || parsed.transport > PLAIT_TRANSPORT_MPI ||
        parsed.address_count > PLAIT_MAX_ADDRESSES ||
        !is_printable(parsed.hostname, sizeof parsed.hostname) ||
        !is_printable(parsed.socket_name, sizeof parsed.socket_name))
      return false;
  }
  *info = parsed;
  return parsed.rank >= 0;
}

plait_status plait_bootstrap_reply_parse(const plait_bootstrap_reply *reply) {
  if (reply->status == PLAIT_OK) return PLAIT_OK;
  if (!plait_is_status(reply->status) || !is_printable(reply->message, sizeof reply->message))
    return plait_fail(PLAIT_ERR_MISMATCH, "rank 0's answer at start-up is malformed");
  return plait_fail(reply->status, "%s", reply->message);
}

void plait_bootstrap_reply_fail(plait_bootstrap_reply *reply, plait_status status) {
  reply->status = status;
  (void)snprintf(reply->message, sizeof reply->message, "%s", plait_last_error());
  for (char *character = reply->message; *character; character++)
    if ((uint8_t)*character < ' ') *character = '?';
}

plait_status plait_rank_info_add_proof(plait_rank_info *info, const char *secret) {
  info->has_secret = secret != NULL;
  return plait_credentials_prove(&(plait_credentials){.secret = secret}, info,
                                 offsetof(plait_rank_info, proof), info->proof);
}

static plait_status check_proof(const plait_rank_info *mine, const plait_rank_info *theirs,
                                const char *secret) {
  if (!secret != !theirs->has_secret)
    return plait_fail(PLAIT_ERR_AUTH, "%s has a PLAIT_SECRET, but %s has none",
                      plait_rank_info_describe(secret ? mine : theirs).text,
                      plait_rank_info_describe(secret ? theirs : mine).text);
  plait_rank_info expected = *theirs;
  plait_status status = plait_rank_info_add_proof(&expected, secret);
  if (status != PLAIT_OK || plait_proofs_equal(expected.proof, theirs->proof)) return status;
  return plait_fail(PLAIT_ERR_AUTH, "%s and %s do not have the same PLAIT_SECRET",
                    plait_rank_info_describe(theirs).text, plait_rank_info_describe(mine).text);
}

plait_status plait_rank_info_check(const plait_rank_info *mine, const plait_rank_info *theirs,
                                   const char *secret) {
  if (theirs->version != mine->version)
    return plait_fail(PLAIT_ERR_MISMATCH,
                      "rank %d speaks wire version %u, but rank %d speaks %u: use one version of "
                      "plait on every rank",
                      theirs->rank, theirs->version, mine->rank, mine->version);
  plait_status status = check_proof(mine, theirs, secret);
  if (status != PLAIT_OK) return status;
  if (theirs->size != mine->size)
    return plait_fail(
        PLAIT_ERR_MISMATCH,
        "the ranks disagree on the job's size (WORLD_SIZE): %s says %d, but %s says %d",
        plait_rank_info_describe(theirs).text, theirs->size, plait_rank_info_describe(mine).text,
        mine->size);
  if (theirs->transport != mine->transport)
    return plait_fail(PLAIT_ERR_MISMATCH, "%s has PLAIT_TRANSPORT=%s, but %s has %s",
                      plait_rank_info_describe(theirs).text,
                      plait_transport_names[theirs->transport], plait_rank_info_describe(mine).text,
                      plait_transport_names[mine->transport]);
  if (theirs->tls != mine->tls)
    return plait_fail(PLAIT_ERR_MISMATCH, "%s has PLAIT_TLS=%d, but %s has %d",
                      plait_rank_info_describe(theirs).text, theirs->tls,
                      plait_rank_info_describe(mine).text, mine->tls);
  return theirs->failure == PLAIT_OK ? PLAIT_OK
                                     : plait_rank_info_fail_given_up(theirs, theirs->failure);
}

plait_status plait_rank_info_check_all(const plait_rank_info *mine, plait_rank_info *all,
                                       const char *secret) {
  for (int32_t rank = 0; rank < mine->size; rank++) {
    plait_rank_info *info = &all[rank];
    if (!plait_rank_info_parse(info, sizeof *info, info) || info->rank != rank)
      return plait_fail(PLAIT_ERR_MISMATCH, "what came from rank %d at start-up is malformed",
                        rank);
    plait_status status = plait_rank_info_check(mine, info, secret);
    if (status != PLAIT_OK) return status;
  }
  const plait_rank_info *listed = &all[mine->rank];
  return plait_rank_info_same_process(listed, mine) ? PLAIT_OK
                                                    : plait_rank_info_fail_duplicate(listed, mine);
}

bool plait_rank_info_same_process(const plait_rank_info *a, const plait_rank_info *b) {
  return memcmp(a->nonce, b->nonce, sizeof a->nonce) == 0;
}

plait_status plait_rank_info_fail_duplicate(const plait_rank_info *a, const plait_rank_info *b) {
  return plait_fail(PLAIT_ERR_MISMATCH,
                    "two processes claim rank %d: pid %d on %s and pid %d on %s; each needs a RANK "
                    "of its own, and each job a rendezvous of its own",
                    a->rank, a->pid, a->hostname, b->pid, b->hostname);
}

plait_status plait_rank_info_fail_given_up(const plait_rank_info *info, plait_status why) {
  if (why == PLAIT_ERR_ABORTED)
    return plait_fail(why, "%s was interrupted during start-up",
                      plait_rank_info_describe(info).text);
  return plait_fail(PLAIT_ERR_PEER_LOST, "%s failed during start-up with %s; its error says why",
                    plait_rank_info_describe(info).text, plait_status_name(why));
}

plait_status plait_rank_info_fail_lost(const plait_rank_info *info) {
  return plait_fail(PLAIT_ERR_PEER_LOST, "%s was lost during start-up",
                    plait_rank_info_describe(info).text);
}

plait_rank_name plait_rank_info_describe(const plait_rank_info *info) {
  plait_rank_name name;
  (void)snprintf(name.text, sizeof name.text, "rank %d (%s, pid %d)", info->rank, info->hostname,
                 info->pid);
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

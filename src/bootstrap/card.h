/* What a rank tells the others at start-up, and rank 0's answer. Both travel as they lie in
 * memory. Nothing here does I/O. */
#ifndef PLAIT_BOOTSTRAP_CARD_H
#define PLAIT_BOOTSTRAP_CARD_H

#include "bootstrap/bootstrap.h"

typedef struct {
  /* Every wire version starts with these three, so that any two can refuse each other by name. */
  uint32_t version;
  int32_t rank;
  uint8_t nonce[PLAIT_JOB_ID_BYTES]; /* random; rank 0's is the job's id */

  int32_t size;
  plait_status failure; /* anything but PLAIT_OK: this rank is giving up */
  uint64_t machine;     /* equal for ranks that share a loopback interface */
  uint64_t host;
  int32_t pid;
  uint8_t transport, tls, sealed, address_count;
  char hostname[64];
  char socket_name[40];
  plait_address addresses[PLAIT_MAX_ADDRESSES];
  uint8_t seal[32]; /* over all the above, with the secret */
} plait_card;

/* Under PLAIT_OK the cards of all ranks follow it. It is the same in every wire version. */
typedef struct {
  plait_status status;
  char message[490];
  plait_address reached; /* by which other hosts reached rank 0's server, or zeros */
} plait_verdict;

/* False for bytes that are no card. Of another wire version's card only the start is kept. */
bool plait_card_parse(const void *bytes, size_t size, plait_card *card);
/* The verdict's status, with its message as the last error. */
plait_status plait_verdict_parse(const plait_verdict *verdict);

plait_status plait_card_seal(plait_card *card, const char *secret);
/* Fails unless the owners of two parsed cards can be in one job, and `theirs` is not giving up. */
plait_status plait_card_check(const plait_card *mine, const plait_card *theirs, const char *secret);
/* Parses and checks, in place, what came as the cards of all ranks in order. */
plait_status plait_card_check_all(const plait_card *mine, plait_card *all, const char *secret);

bool plait_card_same_owner(const plait_card *a, const plait_card *b);
/* Fails, saying that both claim one rank. */
plait_status plait_card_clash(const plait_card *a, const plait_card *b);

/* As "rank 3 (node-b, pid 8812)". */
typedef struct {
  char text[112];
} plait_card_name;
plait_card_name plait_card_describe(const plait_card *card);

/* Writes 2 * size digits and a zero byte. */
void plait_hex_encode(const void *bytes, size_t size, char *text);
/* False unless the text is just that many bytes. */
bool plait_hex_decode(const char *text, void *bytes, size_t size);

#endif

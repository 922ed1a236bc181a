/* What a rank tells the others at start-up, and rank 0's reply. Both are sent as they lie in
 * memory. Nothing here does I/O. */
#ifndef PLAIT_BOOTSTRAP_RANK_INFO_H
#define PLAIT_BOOTSTRAP_RANK_INFO_H

#include "net/peer_table.h"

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
  uint8_t transport, tls, has_secret, address_count;
  char hostname[64];
  char socket_name[40];
  plait_address addresses[PLAIT_MAX_ADDRESSES];
  uint8_t proof[32]; /* over all the above, with the secret */
} plait_rank_info;

/* Under PLAIT_OK the rank infos of all ranks follow it. It is the same in every wire version. */
typedef struct {
  plait_status status;
  char message[490];
  plait_address reachable_address; /* by which other hosts reached rank 0's server, or zeros */
} plait_bootstrap_reply;

/* False for bytes that are no rank info. Of another wire version's rank info only the start is
 * kept. */
bool plait_rank_info_parse(const void *bytes, size_t size, plait_rank_info *info);
/* The reply's status, with its message as the last error. */
plait_status plait_bootstrap_reply_parse(const plait_bootstrap_reply *reply);
/* Makes it that failure, with the last error as its message. */
void plait_bootstrap_reply_fail(plait_bootstrap_reply *reply, plait_status status);

plait_status plait_rank_info_add_proof(plait_rank_info *info, const char *secret);
/* Fails unless the owners of two parsed rank infos can be in one job, and `theirs` is not giving
 * up. */
plait_status plait_rank_info_check(const plait_rank_info *mine, const plait_rank_info *theirs,
                                   const char *secret);
/* Parses and checks, in place, the received infos of all ranks. */
plait_status plait_rank_info_check_all(const plait_rank_info *mine, plait_rank_info *all,
                                       const char *secret);

bool plait_rank_info_same_process(const plait_rank_info *a, const plait_rank_info *b);
/* Fails, saying that both claim one rank. */
plait_status plait_rank_info_fail_duplicate(const plait_rank_info *a, const plait_rank_info *b);
/* These fail with what the other ranks are told of one that has given up, or is lost. */
plait_status plait_rank_info_fail_given_up(const plait_rank_info *info, plait_status why);
plait_status plait_rank_info_fail_lost(const plait_rank_info *info);

/* As "rank 3 (node-b, pid 8812)". */
typedef struct {
  char text[112];
} plait_rank_name;
plait_rank_name plait_rank_info_describe(const plait_rank_info *info);

/* Writes 2 * size digits and a zero byte. */
void plait_hex_encode(const void *bytes, size_t size, char *text);
/* False unless the text is just that many bytes. */
bool plait_hex_decode(const char *text, void *bytes, size_t size);

#endif

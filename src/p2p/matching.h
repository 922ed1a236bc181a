/* Matches messages with receives, by MPI's rules and in constant time. A message goes to the first
 * posted receive that names its tag, and its sender or any source. A message that finds none is
 * unexpected, and a later receive takes the first to have arrived of those that suit it. */
#ifndef PLAIT_P2P_MATCHING_H
#define PLAIT_P2P_MATCHING_H

#include "p2p/call.h"

/* What is known of a message from its first packet. */
typedef struct {
  int32_t source, tag;
  uint64_t count;
  DLDataType dtype;
} plait_envelope;

/* It is embedded in the receiver's record of an unexpected message. */
typedef struct {
  plait_envelope envelope;
  plait_table_node by_source, by_tag;
} plait_unexpected;

/* The key is a source and a tag. An unexpected message is there under PLAIT_ANY_SOURCE as well. */
typedef struct {
  plait_queue_table receives, probes, unexpected;
  uint64_t posts;
} plait_matching;

void plait_matching_init(plait_matching *matching);
void plait_matching_free(plait_matching *matching);

/* For a receive or a probe that no unexpected message suits. */
void plait_matching_post(plait_matching *matching, plait_p2p_request *request);
/* These remove and return the first posted receive, or probe, that the message suits; or NULL. */
plait_p2p_request *plait_matching_take_receive(plait_matching *matching,
                                               const plait_envelope *envelope);
plait_p2p_request *plait_matching_take_probe(plait_matching *matching,
                                             const plait_envelope *envelope);

void plait_matching_add_unexpected(plait_matching *matching, plait_unexpected *message);
/* The first that suits the call, or NULL. */
plait_unexpected *plait_matching_find_unexpected(const plait_matching *matching,
                                                 const plait_p2p_call *call);
void plait_matching_remove_unexpected(plait_matching *matching, plait_unexpected *message);

#endif

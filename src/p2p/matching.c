/* The posted and unexpected queues. */
#include "p2p/matching.h"

static uint64_t key_of(int32_t source, int32_t tag) {
  return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

void plait_matching_init(plait_matching *matching) {
  plait_queue_table_init(&matching->receives);
  plait_queue_table_init(&matching->probes);
  plait_queue_table_init(&matching->unexpected);
}

void plait_matching_free(plait_matching *matching) {
  plait_queue_table_free(&matching->receives);
  plait_queue_table_free(&matching->probes);
  plait_queue_table_free(&matching->unexpected);
}

void plait_matching_post(plait_matching *matching, plait_p2p_request *request) {
  const plait_p2p_call *call = &request->call;
  request->number = matching->posts++;
  plait_queue_table_push(call->kind == PLAIT_PROBE ? &matching->probes : &matching->receives,
                         key_of(call->rank, call->tag), &request->in_table);
}

static plait_p2p_request *request_of(plait_table_node *node) {
  return PLAIT_CONTAINER(node, plait_p2p_request, in_table);
}

static inline plait_p2p_request *take_posted(plait_queue_table *table,
                                             const plait_envelope *envelope) {
  plait_table_node **first = plait_queue_table_find(table, key_of(envelope->source, envelope->tag));
  if (table->keys > (*first ? 1 : 0)) {
    plait_table_node **any = plait_queue_table_find(table, key_of(PLAIT_ANY_SOURCE, envelope->tag));
    if (!*first || (*any && request_of(*any)->number < request_of(*first)->number)) first = any;
  }
  plait_table_node *node = *first;
  if (!node) return NULL;
  plait_queue_table_remove_at(table, first, node);
  return request_of(node);
}

plait_p2p_request *plait_matching_take_receive(plait_matching *matching,
                                               const plait_envelope *envelope) {
  return take_posted(&matching->receives, envelope);
}

plait_p2p_request *plait_matching_take_probe(plait_matching *matching,
                                             const plait_envelope *envelope) {
  return take_posted(&matching->probes, envelope);
}

void plait_matching_add_unexpected(plait_matching *matching, plait_unexpected *message) {
  const plait_envelope *envelope = &message->envelope;
  plait_queue_table_push(&matching->unexpected, key_of(envelope->source, envelope->tag),
                         &message->by_source);
  plait_queue_table_push(&matching->unexpected, key_of(PLAIT_ANY_SOURCE, envelope->tag),
                         &message->by_tag);
}

plait_unexpected *plait_matching_find_unexpected(const plait_matching *matching,
                                                 const plait_p2p_call *call) {
  plait_table_node *node =
      plait_queue_table_first(&matching->unexpected, key_of(call->rank, call->tag));
  if (!node) return NULL;
  return call->rank == PLAIT_ANY_SOURCE ? PLAIT_CONTAINER(node, plait_unexpected, by_tag)
                                        : PLAIT_CONTAINER(node, plait_unexpected, by_source);
}

void plait_matching_remove_unexpected(plait_matching *matching, plait_unexpected *message) {
  plait_queue_table_remove(&matching->unexpected, &message->by_source);
  plait_queue_table_remove(&matching->unexpected, &message->by_tag);
}

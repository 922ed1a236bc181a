/* A look into the executor, for tests that watch what it sends. */
#ifndef PLAIT_TESTS_CHUNKS_H
#define PLAIT_TESTS_CHUNKS_H

#include "comm/comm.h"

/* Whether the message that a collective is giving to its link with `peer` is of its last chunk. */
static inline bool is_sending_last_chunk(const plait_comm *comm, int32_t peer) {
  if (comm->executor.path != PLAIT_PIPELINE_PATH) return true;
  const plait_execution *e = &comm->executor.execution;
  const plait_transfer *transfer = e->on_links.send.step->sends;
  while (transfer->peer != peer) transfer++;
  return e->on_links.send.chunk + (uint64_t)transfer->chunk + 1 >= e->chunking.chunk_count;
}

#endif

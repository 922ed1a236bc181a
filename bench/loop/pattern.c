/* Knows, for each operation, whose values must end up where. */
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "values.h"

/* The period is an odd number of the widest elements, so a misplaced chunk doesn't line up. */
enum { WIDEST_ELEMENT = 16, LONGEST_PERIOD = 2039 };

bench_pattern pattern_create(const bench_call *call) {
  size_t period = PLAIT_MIN(LONGEST_PERIOD, (call->bytes / WIDEST_ELEMENT + 7) | 1);
  bench_pattern pattern = {.call = call,
                           .contributors = call->operation == KERNEL ? 2 : call->size,
                           .period = period * WIDEST_ELEMENT};
  size_t table_bytes = (size_t)(pattern.contributors + 1) * sizeof *pattern.sequences;
  pattern.sequences = memset(allocate_or_exit(table_bytes), 0, table_bytes);
  return pattern;
}

void pattern_destroy(bench_pattern *pattern) {
  for (int i = 0; i <= pattern->contributors; i++) free(pattern->sequences[i]);
  free(pattern->sequences);
}

static const uint8_t *sequence_of(bench_pattern *pattern, int rank) {
  uint8_t **sequence = &pattern->sequences[rank - REDUCED];
  if (!*sequence) {
    *sequence = allocate_or_exit(pattern->period);
    values_generate(pattern->call, rank, pattern->contributors, *sequence, pattern->period);
  }
  return *sequence;
}

typedef enum { WRITE, CHECK } access_kind;

/* Pairs a span with the values of `rank` from byte `start` on. */
static size_t write_or_check(bench_pattern *pattern, access_kind kind, bench_span span, int rank,
                             size_t start) {
  const bench_call *call = pattern->call;
  const uint8_t *sequence = sequence_of(pattern, rank);
  size_t wrong = 0;
  for (size_t done = 0, length; done < span.bytes; done += length) {
    size_t at = (pattern->phase + start + done) % pattern->period;
    length = PLAIT_MIN(span.bytes - done, pattern->period - at);
    if (call->gap) length = PLAIT_MIN(length, ROW_BYTES - done % ROW_BYTES);
    uint8_t *data = (uint8_t *)span.data + call_position(call, done);
    if (kind == WRITE)
      memcpy(data, sequence + at, length);
    else
      wrong += values_count_wrong(call, data, sequence + at, length);
  }
  return wrong;
}

void pattern_write_input(bench_pattern *pattern) {
  const bench_call *call = pattern->call;
  pattern->phase = (pattern->phase + WIDEST_ELEMENT) % pattern->period;
  if (call->operation == KERNEL || call->operation == MEMCPY) {
    write_or_check(pattern, WRITE, call->out, 0, call->operation == MEMCPY ? WIDEST_ELEMENT : 0);
    write_or_check(pattern, WRITE, call->in, call->operation == KERNEL, 0);
  } else {
    write_or_check(pattern, WRITE, call->in, call->rank, 0);
  }
}

static size_t check_blocks(bench_pattern *pattern) {
  const bench_call *call = pattern->call;
  size_t wrong = 0;
  for (int peer = 0; peer < call->size; peer++) {
    bench_span block = {
        call->out.data + call_position(call, call_block_offset(call, call->rank, peer)),
        call_block_bytes(call, call->rank, peer)};
    size_t start = call_has(call, IN_IS_BLOCK) ? 0 : call_block_offset(call, peer, call->rank);
    wrong += write_or_check(pattern, CHECK, block, peer, start);
  }
  return wrong;
}

size_t pattern_check_output(bench_pattern *pattern, bool scatters_to_front) {
  const bench_call *call = pattern->call;
  bench_span out = call->out;
  size_t start = call_has(call, OUT_IS_BLOCK) ? call_block_offset(call, 0, call->rank) : 0;
  switch (call->operation) {
    case REDUCE_SCATTER:
    case REDUCE_SCATTERV:
      if (call->in_place && scatters_to_front) out.data = call->in.data;
      return write_or_check(pattern, CHECK, out, REDUCED, start);
    case REDUCE:
      return call->rank == call->root ? write_or_check(pattern, CHECK, out, REDUCED, 0) : 0;
    case GATHER:
      return call->rank == call->root ? check_blocks(pattern) : 0;
    case BROADCAST:
    case SCATTER:
      return write_or_check(pattern, CHECK, out, call->root, start);
    case SENDRECV:
      return write_or_check(pattern, CHECK, out, (call->rank + call->size - 1) % call->size, 0);
    case PINGPONG:
    case EXCHANGE:
      return call_partner(call) >= 0 ? write_or_check(pattern, CHECK, out, call_partner(call), 0)
                                     : 0;
    case MEMCPY:
      return write_or_check(pattern, CHECK, out, 0, 0);
    default:
      if (call_has(call, HAS_BLOCKS)) return check_blocks(pattern);
      return write_or_check(pattern, CHECK, out, call_has(call, REDUCES) ? REDUCED : call->rank, 0);
  }
}

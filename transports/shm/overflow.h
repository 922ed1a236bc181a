/* The overflow queue of one direction of a shared-memory link. It takes the short sends that find
 * no free cell or slot, so that they need not wait for a receiver that is busy elsewhere.
 *
 * It is a circular buffer of records of any length, with one writer and one reader. The writer
 * starts again at the front whenever the queue is empty, so pages are touched only as far as the
 * longest burst has reached. Each record says how many cells were sent before it, which keeps the
 * two queues in one order. As in the rest of the segment, nothing that the peer has written is
 * trusted. */
#ifndef PLAIT_SHM_OVERFLOW_H
#define PLAIT_SHM_OVERFLOW_H

#include <stdatomic.h>

#include "link.h"

/* Wherever the queue wraps round, there is room for PLAIT_EAGER_BUFFER. */
enum { PLAIT_OVERFLOW_BYTES = 2 * PLAIT_EAGER_BUFFER + PLAIT_MESSAGE_MAX };

/* In shared memory, zeroed. */
typedef struct {
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint32_t written; /* counts records */
  _Atomic uint32_t at_front; /* the number of the last record that was put at offset 0 */
  /* The count of released records in the high half, and where the last of them ends in the low. */
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint64_t released;
  _Alignas(2 * PLAIT_CACHE_LINE) char records[PLAIT_OVERFLOW_BYTES];
} plait_overflow;

/* Both ends are in private memory, and start zeroed but for `queue`. */
typedef struct {
  plait_overflow *queue;
  uint32_t written, at_front, offset;
  char *reserved; /* the data of the record that is being built, or NULL */
} plait_overflow_writer;

typedef struct {
  plait_overflow *queue;
  uint32_t released, offset;
  uint32_t held_bytes; /* the whole length of the record that is held, or 0 */
} plait_overflow_reader;

/* Gives the place for the data, or NULL while there is no room. */
void *plait_overflow_reserve(plait_overflow_writer *writer, size_t bytes);
/* Publishes the reserved record. */
void plait_overflow_write(plait_overflow_writer *writer, const void *header, size_t bytes,
                          uint32_t cells_sent);

static inline bool plait_overflow_is_empty(const plait_overflow_reader *reader) {
  return atomic_load(&reader->queue->written) == reader->released;
}

/* For a queue that is not empty. True if its first record comes next after `cells_received` cells,
 * and is now held. `message->data` is then NULL if the record is invalid. */
bool plait_overflow_read(plait_overflow_reader *reader, uint32_t cells_received,
                         plait_message *message);
void plait_overflow_release(plait_overflow_reader *reader);

#endif

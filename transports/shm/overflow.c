/* Where records go, and how the reader follows. */
#include "shm/overflow.h"

#include <string.h>

#include "base/assert.h"

typedef struct {
  _Alignas(PLAIT_CACHE_LINE) uint32_t cells_before;
  uint32_t bytes;
  uint8_t header[PLAIT_HEADER_BYTES];
  _Alignas(PLAIT_CACHE_LINE) char data[];
} record;

static uint32_t record_bytes(size_t bytes) {
  return (uint32_t)(sizeof(record) + plait_divide_up(bytes, PLAIT_CACHE_LINE) * PLAIT_CACHE_LINE);
}

static record *record_at(plait_overflow *queue, uint32_t offset) {
  return (record *)(void *)(queue->records + offset);
}

/* Moves the writer to the front if it should go there. False if the record fits nowhere. */
static bool find_room(plait_overflow_writer *writer, uint32_t length) {
  uint64_t both = atomic_load(&writer->queue->released);
  uint32_t released = (uint32_t)(both >> 32);
  uint32_t tail =
      released == writer->at_front ? 0 : PLAIT_MIN((uint32_t)both, PLAIT_OVERFLOW_BYTES);
  if (released != writer->written) {
    bool wrapped = (int32_t)(writer->at_front - released) > 0;
    if (writer->offset + length <= (wrapped ? tail : PLAIT_OVERFLOW_BYTES)) return true;
    if (wrapped || length > tail) return false;
  }
  writer->offset = 0;
  writer->at_front = writer->written;
  atomic_store_explicit(&writer->queue->at_front, writer->at_front, memory_order_relaxed);
  return true;
}

void *plait_overflow_reserve(plait_overflow_writer *writer, size_t bytes) {
  PLAIT_ASSERT(bytes <= PLAIT_MESSAGE_MAX);
  if (!writer->reserved && find_room(writer, record_bytes(bytes)))
    writer->reserved = record_at(writer->queue, writer->offset)->data;
  return writer->reserved;
}

void plait_overflow_write(plait_overflow_writer *writer, const void *header, size_t bytes,
                          uint32_t cells_sent) {
  PLAIT_ASSERT(writer->reserved && writer->offset + record_bytes(bytes) <= PLAIT_OVERFLOW_BYTES);
  record *next = record_at(writer->queue, writer->offset);
  next->cells_before = cells_sent;
  next->bytes = (uint32_t)bytes;
  memcpy(next->header, header, sizeof next->header);
  writer->offset += record_bytes(bytes);
  writer->reserved = NULL;
  atomic_store(&writer->queue->written, ++writer->written);
}

bool plait_overflow_read(plait_overflow_reader *reader, uint32_t cells_received,
                         plait_message *message) {
  if (atomic_load_explicit(&reader->queue->at_front, memory_order_relaxed) == reader->released)
    reader->offset = 0;
  if (reader->offset + sizeof(record) > PLAIT_OVERFLOW_BYTES) {
    message->data = NULL;
    return true;
  }
  record *first = record_at(reader->queue, reader->offset);
  if (*(volatile uint32_t *)&first->cells_before != cells_received) return false;
  uint32_t bytes = *(volatile uint32_t *)&first->bytes;
  bool valid =
      bytes <= PLAIT_MESSAGE_MAX && reader->offset + record_bytes(bytes) <= PLAIT_OVERFLOW_BYTES;
  reader->held_bytes = valid ? record_bytes(bytes) : 0;
  *message = (plait_message){first->header, valid ? first->data : NULL, bytes};
  return true;
}

void plait_overflow_release(plait_overflow_reader *reader) {
  PLAIT_ASSERT(reader->held_bytes > 0);
  reader->offset += reader->held_bytes;
  reader->held_bytes = 0;
  atomic_store(&reader->queue->released, (uint64_t)++reader->released << 32 | reader->offset);
}

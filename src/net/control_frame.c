/* Writes and parses frames, each a header and a payload. */
#include "net/control_frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

bool plait_frame_writer_append(plait_frame_writer *writer, plait_frame_header header,
                               const void *payload) {
  size_t length = writer->length + sizeof header + header.size;
  if (length > writer->capacity) {
    char *larger = realloc(writer->bytes, 2 * length);
    if (!larger) return false;
    writer->bytes = larger;
    writer->capacity = 2 * length;
  }
  header.position = writer->position + writer->length;
  memcpy(writer->bytes + writer->length, &header, sizeof header);
  if (payload) memcpy(writer->bytes + writer->length + sizeof header, payload, header.size);
  writer->length = length;
  return true;
}

void plait_frame_writer_acknowledge(plait_frame_writer *writer, uint64_t position) {
  PLAIT_ASSERT(writer->sent <= writer->length);
  if (position <= writer->position || position - writer->position > writer->sent) return;
  size_t size = (size_t)(position - writer->position);
  writer->position = position;
  writer->length -= size;
  writer->sent -= size;
  memmove(writer->bytes, writer->bytes + size, writer->length);
}

plait_frame_result plait_frame_reader_next(plait_frame_reader *reader, plait_frame_header *header,
                                           const void **payload) {
  PLAIT_ASSERT(reader->start <= reader->length && reader->length <= sizeof reader->bytes);
  const char *frame = reader->bytes + reader->start;
  size_t available = reader->length - reader->start;
  if (available >= sizeof *header) {
    memcpy(header, frame, sizeof *header);
    if (header->size > PLAIT_CONTROL_MESSAGE_MAX || header->kind > PLAIT_FRAME_RESEND)
      return PLAIT_FRAME_MALFORMED;
    if (available - sizeof *header >= header->size) {
      *payload = frame + sizeof *header;
      reader->start += sizeof *header + header->size;
      return PLAIT_FRAME_COMPLETE;
    }
  }
  memmove(reader->bytes, frame, available);
  reader->start = 0;
  reader->length = available;
  return PLAIT_FRAME_INCOMPLETE;
}

/* Checks a control message from a peer. */
#include "control/message.h"

#include <ctype.h>

#include "control/call_history.h"

_Static_assert(sizeof(plait_control_message) <= PLAIT_CONTROL_MESSAGE_MAX,
               "the limit covers every message");

bool plait_control_message_parse(const void *bytes, size_t size, int32_t ranks,
                                 plait_control_message *message) {
  const plait_control_header *header = &message->header;
  if (size < sizeof *header || size >= sizeof *message) return false;
  memcpy(message, bytes, size);
  size_t length = size - sizeof *header;
  message->text[length] = '\0';
  for (size_t i = 0; i < length; i++)
    if (iscntrl((unsigned char)message->text[i])) message->text[i] = '?';
  if (header->kind == PLAIT_CONTROL_ERROR)
    return header->status != PLAIT_OK && plait_is_status(header->status) &&
           header->last_valid_call != PLAIT_UNNUMBERED;
  return header->kind <= PLAIT_CONTROL_PONG && header->rank >= 0 && header->rank < ranks;
}

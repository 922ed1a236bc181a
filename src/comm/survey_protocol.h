/* What plait-status and a process say to each other, over a Unix socket. It travels as it lies in
 * memory. The tool sends requests, and the process sends records, each a header and a payload. */
#ifndef PLAIT_COMM_SURVEY_PROTOCOL_H
#define PLAIT_COMM_SURVEY_PROTOCOL_H

#include "control/survey_answer.h"
#include "net/peer_table.h"
#include "socket/handshake.h"

/* The socket's abstract name goes on with the process's id, a hyphen, and random digits. */
#define PLAIT_SURVEY_SOCKET_PREFIX "plait-status-"

/* How long a process keeps a connection. */
#define PLAIT_LONGEST_SURVEY (60 * PLAIT_SECOND)

enum {
  /* Lists the communicators, and starts the survey `subject` in each. The answers follow. */
  PLAIT_ASK_FOR_SURVEY,
  PLAIT_ASK_FOR_MEMBERS /* of the communicator whose key is `subject` */
};

/* Every version begins with its number, and so does its first record. */
typedef struct {
  uint32_t version, kind;
  uint64_t subject;
} plait_survey_request;

enum {
  PLAIT_RECORD_OTHER_VERSION, /* has no payload, and is the last */
  PLAIT_RECORD_COMM,          /* has a plait_comm_record */
  PLAIT_RECORD_END_OF_LIST,   /* has no payload */
  PLAIT_RECORD_MEMBER,        /* has a plait_member_record */
  PLAIT_RECORD_ERROR,         /* has the sticky error's message, in PLAIT_ERROR_CAPACITY bytes */
  PLAIT_RECORD_ANSWER         /* has a plait_survey_answer */
};

typedef struct {
  uint32_t kind, size;
  uint64_t comm; /* a key, which is the same on all ranks and tells jobs apart too */
} plait_record_header;

typedef struct {
  int32_t rank, size;
  uint32_t age;        /* how many of the process's communicators are newer */
  uint32_t was_shrunk; /* its survivors have been agreed */
} plait_comm_record;

/* What the process knows of a rank without asking it. */
enum { PLAIT_MEMBER_LOST = 1, PLAIT_MEMBER_LEFT = 2, PLAIT_MEMBER_BLAMED = 4 };

typedef struct {
  uint64_t host; /* as in the peer table */
  int32_t rank, pid;
  uint64_t flags;
  char hostname[sizeof((plait_peer_entry){0}.hostname)];
} plait_member_record;

#endif

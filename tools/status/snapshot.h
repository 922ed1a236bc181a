/* All that plait-status has learnt: the processes of this host, their communicators, and the ranks
 * of those. Nothing here does I/O. The tool exits if memory is short. */
#ifndef PLAIT_TOOLS_STATUS_SNAPSHOT_H
#define PLAIT_TOOLS_STATUS_SNAPSHOT_H

#include <sys/types.h>

#include "base/error.h"
#include "comm/survey_protocol.h"

typedef enum {
  PROCESS_NOT_ASKED,
  PROCESS_ASKED,  /* and has yet to list its communicators */
  PROCESS_LISTED, /* it has done so */
  PROCESS_GONE,
  PROCESS_OF_OTHER_USER,
  PROCESS_OF_OTHER_VERSION
} process_state;

/* A process has more than one entry if MPI is its transport. */
typedef struct {
  char socket_name[64];
  pid_t own_pid; /* as it knows itself */
  pid_t pid;     /* in the tool's PID namespace */
  process_state state;
  bool is_selected, is_stopped;
  char command[80];
  size_t same_job_as; /* the index of another process of its job, or its own */

  int socket;
  size_t received;
  char input[sizeof(plait_record_header) + PLAIT_ERROR_CAPACITY];
} process;

/* The ranks that a user looks for come first. */
typedef enum {
  RANK_LOST,
  RANK_STOPPED,
  RANK_SILENT,
  RANK_DIVERGED, /* its last collective is not the one that most ranks made under that number */
  RANK_BEHIND,   /* others wait for a call that it has not made */
  RANK_LEFT,
  RANK_WAITING,
  RANK_RUNNING
} rank_state;

typedef struct {
  plait_member_record member; /* its pid is 0 until it has come */
  bool has_answer;
  plait_survey_answer answer;
  plait_time answered_after; /* the survey's start */

  /* diagnosis.h fills these in. */
  rank_state state;
  plait_signature usual_call; /* of one that has diverged */
} rank_view;

typedef struct {
  uint64_t key;
  plait_comm_record record;
  size_t process; /* the index of the first that listed it, as whose rank `record` has it */
  size_t job;     /* diagnosis.h fills it in */
  int32_t member_requests;
  char error[PLAIT_ERROR_CAPACITY];
  rank_view *ranks;
} comm_view;

/* It starts zeroed. */
typedef struct {
  process *processes;
  size_t process_count;
  comm_view *comms;
  size_t comm_count;
  uint64_t facts; /* grows with each list, member or answer that is new */
} snapshot;

void snapshot_free(snapshot *self);

/* As reallocarray. */
void *resize(void *block, size_t count, size_t size);
/* Ends the text within `capacity`, and puts '?' for each byte that is no part of a printable
 * character of the locale. */
void make_text(char *text, size_t capacity);

/* Adds a process, if that is the name of one's socket and is new. */
void snapshot_add_socket(snapshot *self, const char *name);

/* Takes the complete records of a process's input. It calls `ask_for_members` for a communicator
 * whose members this process should list. False if the input makes no sense. */
bool snapshot_read_records(snapshot *self, process *from, plait_time elapsed,
                           void (*ask_for_members)(process *from, uint64_t comm));

/* The same index for all the processes that share communicators, directly or through others. */
size_t snapshot_job_of(const snapshot *self, size_t process_index);
/* The process of a rank that runs on this host, or NULL. */
const process *snapshot_local_process(const snapshot *self, const comm_view *comm, int32_t rank);

#endif

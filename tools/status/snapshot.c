/* Parses the names of sockets, and the records that processes send. */
#include "snapshot.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

/* The second is asked in case the first stops before it has answered. */
enum { MEMBER_LISTS = 2 };

void *resize(void *block, size_t count, size_t size) {
  block = reallocarray(block, count, size);
  if (!block) errx(EXIT_FAILURE, "out of memory");
  return block;
}

void make_text(char *text, size_t capacity) {
  text[capacity - 1] = '\0';
  for (size_t length; *text; text += length) {
    wchar_t letter;
    length = mbrtowc(&letter, text, strlen(text), &(mbstate_t){0});
    if (length <= MB_CUR_MAX && iswprint((wint_t)letter)) continue;
    *text = '?';
    length = 1;
  }
}

void snapshot_free(snapshot *self) {
  for (size_t i = 0; i < self->comm_count; i++) free(self->comms[i].ranks);
  free(self->comms);
  free(self->processes);
}

/* ---- Processes ---- */

void snapshot_add_socket(snapshot *self, const char *name) {
  char digits[10];
  process found = {.socket = -1, .same_job_as = self->process_count};
  if (sscanf(name, PLAIT_SURVEY_SOCKET_PREFIX "%9[0-9]", digits) != 1 ||
      strlen(name) >= sizeof found.socket_name)
    return;
  for (size_t i = 0; i < self->process_count; i++)
    if (strcmp(self->processes[i].socket_name, name) == 0) return;
  snprintf(found.socket_name, sizeof found.socket_name, "%s", name);
  found.pid = found.own_pid = (pid_t)strtol(digits, NULL, 10);
  self->processes = resize(self->processes, self->process_count + 1, sizeof found);
  self->processes[self->process_count++] = found;
  for (size_t i = 0; i < self->process_count; i++)
    if (self->processes[i].own_pid == found.own_pid) {
      self->processes[self->process_count - 1].same_job_as = i;
      break;
    }
}

size_t snapshot_job_of(const snapshot *self, size_t process_index) {
  while (self->processes[process_index].same_job_as != process_index)
    process_index = self->processes[process_index].same_job_as;
  return process_index;
}

static void join_jobs(snapshot *self, size_t a, size_t b) {
  size_t first = snapshot_job_of(self, a), second = snapshot_job_of(self, b);
  self->processes[PLAIT_MAX(first, second)].same_job_as = PLAIT_MIN(first, second);
}

/* PLAIT_HOST can make several hosts of one, and containers can give one host several names. */
const process *snapshot_local_process(const snapshot *self, const comm_view *comm, int32_t rank) {
  const plait_member_record *member = &comm->ranks[rank].member;
  const plait_member_record *local = &comm->ranks[comm->record.rank].member;
  if (member->host != local->host && strcmp(member->hostname, local->hostname) != 0) return NULL;
  for (size_t i = 0; i < self->process_count; i++)
    if (self->processes[i].own_pid == member->pid) return &self->processes[i];
  return NULL;
}

/* ---- Records ---- */

typedef union {
  plait_comm_record comm;
  plait_member_record member;
  plait_survey_answer answer;
  char error[PLAIT_ERROR_CAPACITY];
} record_payload;

static const uint32_t payload_sizes[] = {[PLAIT_RECORD_COMM] = sizeof(plait_comm_record),
                                         [PLAIT_RECORD_MEMBER] = sizeof(plait_member_record),
                                         [PLAIT_RECORD_ERROR] = PLAIT_ERROR_CAPACITY,
                                         [PLAIT_RECORD_ANSWER] = sizeof(plait_survey_answer)};

static comm_view *find_comm(const snapshot *self, uint64_t key) {
  for (size_t i = 0; i < self->comm_count; i++)
    if (self->comms[i].key == key) return &self->comms[i];
  return NULL;
}

/* NULL if the record makes no sense. */
static comm_view *take_comm(snapshot *self, size_t from, uint64_t key, plait_comm_record record) {
  if (record.size > PLAIT_MAX_RANKS || record.rank < 0 || record.rank >= record.size) return NULL;
  comm_view *comm = find_comm(self, key);
  if (!comm) {
    self->comms = resize(self->comms, self->comm_count + 1, sizeof *comm);
    comm = &self->comms[self->comm_count++];
    *comm = (comm_view){.key = key, .record = record, .process = from};
    comm->ranks = resize(NULL, (size_t)record.size, sizeof *comm->ranks);
    memset(comm->ranks, 0, (size_t)record.size * sizeof *comm->ranks);
  }
  join_jobs(self, from, comm->process);
  return comm;
}

static bool take_member(snapshot *self, comm_view *comm, plait_member_record member) {
  if (member.rank < 0 || member.rank >= comm->record.size) return false;
  make_text(member.hostname, sizeof member.hostname);
  self->facts += comm->ranks[member.rank].member.pid != member.pid;
  member.flags |= comm->ranks[member.rank].member.flags;
  comm->ranks[member.rank].member = member;
  return true;
}

static bool take_answer(snapshot *self, comm_view *comm, plait_survey_answer *answer,
                        plait_time elapsed) {
  if (!plait_survey_answer_check(answer, comm->record.size)) return false;
  rank_view *rank = &comm->ranks[answer->rank];
  if (rank->has_answer) return true;
  self->facts++;
  rank->has_answer = true;
  rank->answer = *answer;
  rank->answered_after = elapsed;
  return true;
}

/* A process may answer for a communicator that is newer than its list. */
static bool take_record(snapshot *self, uint64_t key, uint32_t kind, record_payload *payload,
                        plait_time elapsed) {
  comm_view *comm = find_comm(self, key);
  if (!comm) return true;
  if (kind == PLAIT_RECORD_MEMBER) return take_member(self, comm, payload->member);
  if (kind == PLAIT_RECORD_ANSWER) return take_answer(self, comm, &payload->answer, elapsed);
  if (kind == PLAIT_RECORD_ERROR) {
    memcpy(comm->error, payload->error, sizeof comm->error);
    make_text(comm->error, sizeof comm->error);
  }
  return true;
}

bool snapshot_read_records(snapshot *self, process *from, plait_time elapsed,
                           void (*ask_for_members)(process *from, uint64_t comm)) {
  for (plait_record_header header; from->received >= sizeof header;) {
    memcpy(&header, from->input, sizeof header);
    if (header.kind == PLAIT_RECORD_OTHER_VERSION || header.kind >= PLAIT_LENGTH(payload_sizes) ||
        header.size != payload_sizes[header.kind])
      return false;
    size_t length = sizeof header + header.size;
    if (from->received < length) break;
    record_payload payload;
    memcpy(&payload, from->input + sizeof header, header.size);
    memmove(from->input, from->input + length, from->received -= length);

    if (header.kind == PLAIT_RECORD_END_OF_LIST) {
      self->facts += from->state != PROCESS_LISTED;
      from->state = PROCESS_LISTED;
    } else if (header.kind == PLAIT_RECORD_COMM) {
      comm_view *comm =
          take_comm(self, (size_t)(from - self->processes), header.comm, payload.comm);
      if (!comm) return false;
      if (comm->member_requests++ < MEMBER_LISTS) ask_for_members(from, comm->key);
    } else if (!take_record(self, header.comm, header.kind, &payload, elapsed)) {
      return false;
    }
  }
  return true;
}

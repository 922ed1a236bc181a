/* Compares the ranks' answers with each other. */
#include "diagnosis.h"

#include <stdlib.h>

#define A_WHILE (100 * PLAIT_MILLISECOND)
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

bool has_lasted(const rank_view *rank, const plait_activity *activity) {
  return activity->call.text[0] && activity->duration >= rank->answered_after + A_WHILE;
}

bool is_stalled(const rank_view *rank, const plait_activity *activity) {
  return activity->call.text[0] && activity->idle >= rank->answered_after + A_WHILE;
}

/* ---- Ranks ---- */

rank_state explain_silence(const snapshot *self, const comm_view *comm, int32_t rank) {
  uint64_t flags = comm->ranks[rank].member.flags;
  if (flags & PLAIT_MEMBER_LEFT) return RANK_LEFT;
  if (flags & PLAIT_MEMBER_LOST) return RANK_LOST;
  const process *local = snapshot_local_process(self, comm, rank);
  return local && local->is_stopped ? RANK_STOPPED : RANK_SILENT;
}

static bool waits_in(const rank_view *rank, const plait_activity *activity) {
  return activity->blocks && has_lasted(rank, activity);
}

static void find_those_behind_a_collective(comm_view *comm) {
  rank_view *end = comm->ranks + comm->record.size;
  uint64_t front = 0;
  for (const rank_view *rank = comm->ranks; rank < end; rank++)
    if (is_stalled(rank, &rank->answer.collective)) front = PLAIT_MAX(front, rank->answer.entered);
  /* One that is stalled in an earlier collective waits for somebody else. */
  for (rank_view *rank = comm->ranks; rank < end; rank++)
    if (rank->has_answer && rank->answer.entered < front &&
        !is_stalled(rank, &rank->answer.collective))
      rank->state = RANK_BEHIND;
}

static void find_those_behind_a_message(comm_view *comm) {
  for (const rank_view *rank = comm->ranks; rank < comm->ranks + comm->record.size; rank++) {
    const plait_activity *call = &rank->answer.other;
    if (call->comm != comm->key || !call->blocks || !is_stalled(rank, call)) continue;
    for (int32_t i = 0; i < call->awaited.count; i++) {
      int32_t peer = call->awaited.ranks[i];
      if (peer >= 0 && peer < comm->record.size && comm->ranks[peer].state == RANK_RUNNING)
        comm->ranks[peer].state = RANK_BEHIND;
    }
  }
}

static bool made_call(const rank_view *rank, const plait_signature *call) {
  return plait_signature_equal_but_for_lists(&rank->answer.last, call);
}

/* For ranks whose last collectives have one number. It is Boyer and Moore's majority vote. */
static void find_minority(rank_view **ranks, size_t count) {
  const plait_signature *usual = &ranks[0]->answer.last;
  size_t lead = 0, votes = 0;
  for (size_t i = 0; i < count; i++) {
    if (lead == 0) usual = &ranks[i]->answer.last;
    lead = made_call(ranks[i], usual) ? lead + 1 : lead - 1;
  }
  for (size_t i = 0; i < count; i++) votes += made_call(ranks[i], usual);
  for (size_t i = 0; 2 * votes > count && i < count; i++) {
    if (made_call(ranks[i], usual)) continue;
    ranks[i]->state = RANK_DIVERGED;
    ranks[i]->usual_call = *usual;
  }
}

static int by_last_collective(const void *a, const void *b) {
  return ORDER((*(rank_view *const *)a)->answer.entered, (*(rank_view *const *)b)->answer.entered);
}

static void find_those_that_diverged(comm_view *comm) {
  rank_view **ranks = resize(NULL, (size_t)comm->record.size, sizeof(rank_view *));
  size_t count = 0;
  for (rank_view *rank = comm->ranks; rank < comm->ranks + comm->record.size; rank++)
    if (rank->answer.last.number) ranks[count++] = rank;
  qsort(ranks, count, sizeof(rank_view *), by_last_collective);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && by_last_collective(&ranks[first], &ranks[end]) == 0) end++;
    find_minority(ranks + first, end - first);
  }
  free(ranks);
}

static void set_states(const snapshot *self, comm_view *comm) {
  for (int32_t i = 0; i < comm->record.size; i++) {
    rank_view *rank = &comm->ranks[i];
    bool waits = waits_in(rank, &rank->answer.collective) || waits_in(rank, &rank->answer.other);
    rank->state = waits ? RANK_WAITING : RANK_RUNNING;
    if (!rank->has_answer) rank->state = explain_silence(self, comm, i);
  }
  find_those_behind_a_collective(comm);
  find_those_behind_a_message(comm);
  find_those_that_diverged(comm);
}

/* ---- Jobs ---- */

static bool has_member(const snapshot *self, const comm_view *comm, const process *wanted) {
  for (int32_t rank = 0; rank < comm->record.size; rank++)
    if (comm->ranks[rank].member.pid == wanted->own_pid && snapshot_local_process(self, comm, rank))
      return true;
  return false;
}

static bool is_in_job(const snapshot *self, const process *candidate, size_t job) {
  if (snapshot_job_of(self, (size_t)(candidate - self->processes)) == job) return true;
  for (size_t i = 0; candidate->state != PROCESS_LISTED && i < self->comm_count; i++)
    if (self->comms[i].job == job && has_member(self, &self->comms[i], candidate)) return true;
  return false;
}

static bool is_selected(const snapshot *self, size_t job) {
  for (size_t i = 0; i < self->process_count; i++)
    if (self->processes[i].is_selected && is_in_job(self, &self->processes[i], job)) return true;
  return false;
}

static int by_job_and_size(const void *left, const void *right) {
  const comm_view *a = left, *b = right;
  int order = ORDER(a->job, b->job);
  if (!order) order = ORDER(a->record.was_shrunk, b->record.was_shrunk);
  if (!order) order = ORDER(b->record.size, a->record.size);
  if (!order) order = ORDER(b->record.age, a->record.age);
  return order ? order : ORDER(a->key, b->key);
}

void diagnose(snapshot *self) {
  const size_t unwanted = SIZE_MAX;
  for (size_t i = 0; i < self->comm_count; i++) {
    set_states(self, &self->comms[i]);
    self->comms[i].job = snapshot_job_of(self, self->comms[i].process);
  }
  for (size_t i = 0; i < self->comm_count; i++)
    if (!is_selected(self, self->comms[i].job)) self->comms[i].job = unwanted;
  if (self->comms) qsort(self->comms, self->comm_count, sizeof *self->comms, by_job_and_size);
  while (self->comm_count > 0 && self->comms[self->comm_count - 1].job == unwanted)
    free(self->comms[--self->comm_count].ranks);
}

bool next_job(const snapshot *self, job_view *job) {
  size_t first = job->comms ? (size_t)(job->comms - self->comms) + job->comm_count : 0, end = first;
  if (first == self->comm_count) return false;
  while (end < self->comm_count && self->comms[end].job == self->comms[first].job) end++;
  *job = (job_view){&self->comms[first], end - first,
                    self->processes[self->comms[first].process].command};
  return true;
}

int32_t rank_in_job(const job_view *job, const rank_view *rank) {
  for (int32_t i = 0; rank->member.pid && i < job->comms->record.size; i++) {
    const plait_member_record *member = &job->comms->ranks[i].member;
    if (member->pid == rank->member.pid && member->host == rank->member.host) return i;
  }
  return -1;
}

size_t number_in_job(const job_view *job, uint64_t key) {
  for (size_t i = 0; i < job->comm_count; i++)
    if (job->comms[i].key == key) return i + 1;
  return 0;
}

static int by_time_waited(const void *left, const void *right) {
  const plait_survey_answer *a = *(const plait_survey_answer *const *)left;
  const plait_survey_answer *b = *(const plait_survey_answer *const *)right;
  int order = ORDER(a->process_waited, b->process_waited);
  return order ? order : ORDER(a->rank, b->rank);
}

int32_t rank_that_waits_least(const job_view *job, plait_time *median) {
  const comm_view *comm = job->comms;
  const plait_survey_answer **answers = resize(NULL, (size_t)comm->record.size, sizeof(void *));
  size_t count = 0;
  for (int32_t rank = 0; rank < comm->record.size; rank++)
    if (comm->ranks[rank].has_answer) answers[count++] = &comm->ranks[rank].answer;
  qsort(answers, count, sizeof(void *), by_time_waited);
  int32_t least = count > 1 ? answers[0]->rank : -1;
  *median = count > 1 ? answers[count / 2]->process_waited : 0;
  free(answers);
  return least;
}

const char *why_missing(const snapshot *self, const process *candidate) {
  if (!candidate->is_selected) return NULL;
  if (candidate->state == PROCESS_OF_OTHER_USER) return "of another user";
  if (candidate->state == PROCESS_OF_OTHER_VERSION) return "of another version of plait";
  if (candidate->state != PROCESS_ASKED) return NULL;
  for (size_t i = 0; i < self->comm_count; i++)
    if (has_member(self, &self->comms[i], candidate)) return NULL;
  return candidate->is_stopped ? "stopped" : "silent";
}

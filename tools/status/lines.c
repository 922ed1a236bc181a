/* Sorts the ranks by what would be said of them, and says it once for each run. */
#include "lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MOST_LINES = 10, MOST_RANGES = 8, MOST_PIDS = 3 };

/* Ranks that share a line, in ascending order. */
typedef struct {
  FILE *out;
  const job_view *job;
  const comm_view *comm;
  const int32_t *ranks;
  size_t count;
} line;

static const rank_view *rank_at(const line *self, size_t index) {
  return &self->comm->ranks[self->ranks[index]];
}

/* ---- Who ---- */

void print_ranges(FILE *out, const int32_t *numbers, size_t count) {
  for (size_t first = 0, last, ranges = 0; first < count; first = last + 1) {
    if (ranges++ == MOST_RANGES) {
      fputs(", ...", out);
      return;
    }
    for (last = first; last + 1 < count && numbers[last + 1] == numbers[last] + 1;) last++;
    fprintf(out, "%s%d", first ? ", " : "", numbers[first]);
    if (last > first) fprintf(out, "-%d", numbers[last]);
  }
}

static int by_host(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static size_t count_hosts(const comm_view *comm, const int32_t *ranks, size_t count) {
  uint64_t *hosts = resize(NULL, count, sizeof *hosts);
  for (size_t i = 0; i < count; i++)
    hosts[i] = comm->ranks[ranks ? (size_t)ranks[i] : i].member.host;
  qsort(hosts, count, sizeof *hosts, by_host);
  size_t distinct = 1;
  for (size_t i = 1; i < count; i++) distinct += hosts[i] != hosts[i - 1];
  free(hosts);
  return distinct;
}

void print_hosts(FILE *out, const comm_view *comm, const int32_t *ranks, size_t count) {
  size_t hosts = count_hosts(comm, ranks, count);
  if (hosts > 1)
    fprintf(out, "%zu hosts", hosts);
  else
    fputs(comm->ranks[ranks ? ranks[0] : 0].member.hostname, out);
}

static void print_place(FILE *out, const job_view *job, const comm_view *comm, int32_t rank) {
  const plait_member_record *member = &comm->ranks[rank].member;
  int32_t in_job = comm == job->comms ? -1 : rank_in_job(job, &comm->ranks[rank]);
  if (member->pid)
    fprintf(out, "%s, pid %d", member->hostname, member->pid);
  else
    fputs("host unknown", out);
  if (in_job >= 0) fprintf(out, ", rank %d of the job", in_job);
}

void print_rank_name(FILE *out, const job_view *job, const comm_view *comm, int32_t rank) {
  fprintf(out, "rank %d (", rank);
  print_place(out, job, comm, rank);
  fputc(')', out);
}

static void print_names(const line *self) {
  fprintf(self->out, "rank%s ", self->count > 1 ? "s" : "");
  print_ranges(self->out, self->ranks, self->count);
  fputs(" (", self->out);
  if (self->count > MOST_PIDS) {
    fprintf(self->out, "%zu on ", self->count);
    print_hosts(self->out, self->comm, self->ranks, self->count);
  }
  for (size_t i = 0; self->count <= MOST_PIDS && i < self->count; i++) {
    if (i > 0) fputs("; ", self->out);
    print_place(self->out, self->job, self->comm, self->ranks[i]);
  }
  fputc(')', self->out);
}

/* ---- What ---- */

static const plait_activity *activity_of(const rank_view *rank, bool is_collective) {
  return is_collective ? &rank->answer.collective : &rank->answer.other;
}

/* A line for several ranks leaves out the calls that come and go. */
static bool shows(const line *self, bool is_collective) {
  const plait_activity *activity = activity_of(rank_at(self, 0), is_collective);
  return self->count == 1 ? activity->call.text[0] : has_lasted(rank_at(self, 0), activity);
}

static void print_activity(const line *self, bool is_collective) {
  const plait_activity *first = activity_of(rank_at(self, 0), is_collective);
  plait_time shortest = PLAIT_NEVER, longest = 0;
  bool all_alike = true, moves = has_lasted(rank_at(self, 0), first);
  for (size_t i = 0; i < self->count; i++) {
    const plait_activity *each = activity_of(rank_at(self, i), is_collective);
    shortest = PLAIT_MIN(shortest, each->duration);
    longest = PLAIT_MAX(longest, each->duration);
    all_alike &= each->comm == first->comm && strcmp(each->call.text, first->call.text) == 0;
    moves &= !is_stalled(rank_at(self, i), each);
  }
  FILE *out = self->out;
  fprintf(out, "%s %s", first->blocks ? "in" : "has pending", first->call.text);
  size_t number = number_in_job(self->job, first->comm);
  if (first->comm && first->comm != self->comm->key)
    number ? fprintf(out, " of communicator %zu", number)
           : fputs(" of a communicator on other hosts", out);
  if (!all_alike) fprintf(out, " (rank %d; the others are alike)", self->ranks[0]);
  fputs(", for ", out);
  if (longest - shortest > PLAIT_SECOND / 10)
    fprintf(out, "%.1f to ", plait_time_to_seconds(shortest));
  fprintf(out, "%.1f s%s", plait_time_to_seconds(longest), moves ? ", and making progress" : "");
}

static void print_last_collective(const line *self) {
  const plait_survey_answer *first = &rank_at(self, 0)->answer;
  uint64_t lowest = first->entered, highest = first->entered;
  bool all_alike = first->last.number;
  for (size_t i = 1; i < self->count; i++) {
    const plait_survey_answer *each = &rank_at(self, i)->answer;
    lowest = PLAIT_MIN(lowest, each->entered);
    highest = PLAIT_MAX(highest, each->entered);
    all_alike &= plait_signature_equal_but_for_lists(&first->last, &each->last);
  }
  if (highest == 0)
    fputs("; no collective yet", self->out);
  else if (all_alike)
    fprintf(self->out, "; last collective: %s", plait_signature_title(&first->last).text);
  else if (lowest == highest)
    fprintf(self->out, "; last collective: #%" PRIu64, highest);
  else
    fprintf(self->out, "; last collectives: #%" PRIu64 " to #%" PRIu64, lowest, highest);
}

static bool makes_short_calls(const line *self) {
  for (size_t i = 0; i < self->count; i++)
    if (rank_at(self, i)->answer.collective.call.text[0] || rank_at(self, i)->answer.other.blocks)
      return true;
  return false;
}

static void print_calls(const line *self) {
  const plait_survey_answer *first = &rank_at(self, 0)->answer;
  bool in_collective = shows(self, true), in_other = shows(self, false);
  bool blocks = (in_collective && first->collective.blocks) || (in_other && first->other.blocks);
  if (!blocks)
    fprintf(self->out, "%s%s",
            self->count > 1 && !in_collective && makes_short_calls(self) ? "in and out of calls"
                                                                         : "outside plait",
            in_collective || in_other ? "; " : "");
  if (in_collective) print_activity(self, true);
  if (in_collective && in_other) fputs("; ", self->out);
  if (in_other) print_activity(self, false);
  if (!in_collective) print_last_collective(self);
}

static void print_line(const line *self) {
  static const char *const openings[] = {
      [RANK_LOST] = "LOST: it died, was cut off, or was left out by a shrink",
      [RANK_STOPPED] = "STOPPED by a signal or a debugger",
      [RANK_SILENT] = "SILENT: stopped, cut off, or too slow to answer",
      [RANK_DIVERGED] = "DIVERGED: ",
      [RANK_BEHIND] = "BEHIND: ",
      [RANK_LEFT] = "left: the communicator is destroyed there",
      [RANK_WAITING] = "",
      [RANK_RUNNING] = ""};
  const rank_view *first = rank_at(self, 0);
  fputs("  ", self->out);
  print_names(self);
  fprintf(self->out, ": %s", openings[first->state]);
  if (first->state == RANK_DIVERGED)
    fprintf(self->out, "made %s, but most made %s%s",
            plait_signature_describe(&first->answer.last).text,
            plait_signature_describe(&first->usual_call).text,
            plait_signature_hidden_difference(&first->answer.last, &first->usual_call));
  else if (first->has_answer)
    print_calls(self);
  if (first->state != RANK_LOST && (first->member.flags & PLAIT_MEMBER_BLAMED))
    fputs("; blamed for the failure", self->out);
  fputc('\n', self->out);
}

/* ---- Who shares a line ---- */

typedef struct {
  rank_state state;
  uint64_t hash; /* of what the ranks of a line have in common */
  int32_t rank;
} sort_key;

static uint64_t hash_activity(uint64_t hash, const rank_view *rank, const plait_activity *activity,
                              bool with_numbers) {
  if (!has_lasted(rank, activity)) return plait_hash(hash, 2);
  for (const char *letter = activity->call.text; *letter; letter++)
    if (with_numbers || !isdigit((unsigned char)*letter)) hash = plait_hash(hash, (uint8_t)*letter);
  return plait_hash(hash, !!activity->blocks);
}

/* Along a pipeline each rank receives from another, so such calls are compared without numbers. */
static sort_key key_of(const comm_view *comm, int32_t index) {
  const rank_view *rank = &comm->ranks[index];
  const plait_survey_answer *answer = &rank->answer;
  uint64_t hash = rank->member.flags & PLAIT_MEMBER_BLAMED;
  if (rank->state == RANK_DIVERGED) {
    plait_call_text call = plait_signature_describe(&answer->last);
    return (sort_key){rank->state, plait_hash_bytes(hash, call.text, strlen(call.text)), index};
  }
  hash = hash_activity(hash, rank, &answer->collective, true);
  hash = hash_activity(hash, rank, &answer->other, false);
  hash = plait_hash(hash, has_lasted(rank, &answer->other) && answer->other.comm == comm->key);
  return (sort_key){rank->state, hash, index};
}

static int by_state_and_rank(const void *left, const void *right) {
  const sort_key *a = left, *b = right;
  if (a->state != b->state) return (int)a->state - (int)b->state;
  return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash) : a->rank - b->rank;
}

/* Few ranks are more likely to be the cause than many. */
static int by_urgency(const void *left, const void *right) {
  const line *a = left, *b = right;
  int order = (int)rank_at(a, 0)->state - (int)rank_at(b, 0)->state;
  if (!order) order = (int)a->count - (int)b->count;
  return order ? order : a->ranks[0] - b->ranks[0];
}

void print_lines(FILE *out, const job_view *job, const comm_view *comm, bool all) {
  size_t size = (size_t)comm->record.size, line_count = 0, left_out = size;
  sort_key *keys = resize(NULL, size, sizeof *keys);
  int32_t *ranks = resize(NULL, size, sizeof *ranks);
  line *lines = resize(NULL, size, sizeof *lines);
  for (size_t i = 0; i < size; i++) keys[i] = key_of(comm, (int32_t)i);
  if (!all) qsort(keys, size, sizeof *keys, by_state_and_rank);
  for (size_t i = 0; i < size; i++) {
    ranks[i] = keys[i].rank;
    if (all || i == 0 || keys[i].state != keys[i - 1].state || keys[i].hash != keys[i - 1].hash)
      lines[line_count++] = (line){out, job, comm, &ranks[i], 0};
    lines[line_count - 1].count++;
  }
  if (!all) qsort(lines, line_count, sizeof *lines, by_urgency);
  for (size_t i = 0; i < line_count && (all || i < MOST_LINES); i++) {
    print_line(&lines[i]);
    left_out -= lines[i].count;
  }
  if (left_out) fprintf(out, "  and %zu more, which --all shows\n", left_out);
  free(keys);
  free(ranks);
  free(lines);
}

/* The output for people: which jobs and communicators are shown, and under what headings. */
#include <stdlib.h>

#include "lines.h"
#include "print.h"

/* Besides the first. */
enum { MOST_COMMS = 3 };

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static int ascending(const void *a, const void *b) {
  return *(const int32_t *)a - *(const int32_t *)b;
}

static void print_members(FILE *out, const job_view *job, const comm_view *comm) {
  int32_t *members = resize(NULL, (size_t)comm->record.size, sizeof *members);
  size_t count = 0;
  for (int32_t rank = 0; rank < comm->record.size; rank++)
    count += (members[count] = rank_in_job(job, &comm->ranks[rank])) >= 0;
  qsort(members, count, sizeof *members, ascending);
  if (count > 0) fputs(", with the job's ", out);
  print_ranges(out, members, count);
  free(members);
}

static void print_comm(FILE *out, const job_view *job, const comm_view *comm, bool all) {
  if (job->comm_count > 1) {
    fprintf(out, "communicator %zu: %d rank%s", number_in_job(job, comm->key), comm->record.size,
            plural((size_t)comm->record.size));
    if (comm != job->comms) print_members(out, job, comm);
    fputs(comm->record.was_shrunk ? "; it has been shrunk\n" : "\n", out);
  }
  if (comm->error[0]) fprintf(out, "  FAILED: %s\n", comm->error);
  print_lines(out, job, comm, all);
}

/* How much a further communicator adds to what the first shows, or 0. It is how long a call has
 * waited in it, so that the stall which caused the others comes first. */
static plait_time interest_of(const job_view *job, const comm_view *comm) {
  plait_time interest = comm->error[0] && !comm->record.was_shrunk && !job->comms->error[0];
  for (const rank_view *rank = comm->ranks; rank < comm->ranks + comm->record.size; rank++) {
    const plait_activity *collective = &rank->answer.collective, *other = &rank->answer.other;
    if (has_lasted(rank, collective)) interest = PLAIT_MAX(interest, collective->duration);
    if (has_lasted(rank, other) && other->blocks && other->comm == comm->key)
      interest = PLAIT_MAX(interest, other->duration);
  }
  return interest;
}

static void print_further_comms(FILE *out, const job_view *job) {
  plait_time *interest = resize(NULL, job->comm_count, sizeof *interest);
  size_t busy = 0, shown = 0;
  for (size_t i = 0; i < job->comm_count; i++)
    busy += (interest[i] = i > 0 ? interest_of(job, &job->comms[i]) : 0) > 0;
  for (; shown < busy && shown < MOST_COMMS; shown++) {
    size_t best = 0;
    for (size_t i = 1; i < job->comm_count; i++)
      if (interest[i] > interest[best]) best = i;
    interest[best] = 0;
    print_comm(out, job, &job->comms[best], false);
  }
  size_t rest = job->comm_count - 1 - shown;
  if (rest > 0)
    fprintf(out, "--all shows %zu more communicator%s, %zu of them with a long call or a failure\n",
            rest, plural(rest), busy - shown);
  free(interest);
}

static void print_job(FILE *out, const job_view *job, bool all) {
  const comm_view *first = job->comms;
  size_t size = (size_t)first->record.size;
  fprintf(out, "job \"%s\": %zu rank%s on ", job->command, size, plural(size));
  print_hosts(out, first, NULL, size);
  fputc('\n', out);
  for (size_t i = 0; i < (all ? job->comm_count : 1); i++) print_comm(out, job, first + i, all);
  if (!all) print_further_comms(out, job);
  plait_time median;
  int32_t least = rank_that_waits_least(job, &median);
  if (least < 0) return;
  fputs("waits least: ", out);
  print_rank_name(out, job, first, least);
  fprintf(out, ", %.2f s so far; the median is %.2f s\n",
          plait_time_to_seconds(first->ranks[least].answer.process_waited),
          plait_time_to_seconds(median));
}

static void print_missing_processes(FILE *out, const snapshot *self) {
  size_t count = self->process_count;
  const char **reasons = resize(NULL, count + 1, sizeof *reasons);
  int32_t *pids = resize(NULL, count + 1, sizeof *pids);
  for (size_t i = 0; i < count; i++) reasons[i] = why_missing(self, &self->processes[i]);
  for (size_t first = 0; first < count; first++) {
    const char *reason = reasons[first];
    size_t found = 0;
    for (size_t i = first; reason && i < count; i++) {
      if (reasons[i] != reason) continue;
      pids[found++] = self->processes[i].pid;
      reasons[i] = NULL;
    }
    if (found == 0) continue;
    qsort(pids, found, sizeof *pids, ascending);
    fprintf(out, "not shown: %zu process%s %s %s: pid%s ", found, found == 1 ? "" : "es",
            found == 1 ? "that is" : "that are", reason, plural(found));
    print_ranges(out, pids, found);
    fputc('\n', out);
  }
  free(reasons);
  free(pids);
}

void print_text(FILE *out, const snapshot *self, bool all) {
  for (job_view job = {0}; next_job(self, &job);) {
    if (job.comms != self->comms) fputc('\n', out);
    print_job(out, &job, all);
  }
  print_missing_processes(out, self);
}

/* The output for programs, which docs/tools.md describes. It has a line for each rank. */
#include <inttypes.h>

#include "print.h"

/* No text of a snapshot has a control character. An empty one is null. */
static void print_string(FILE *out, const char *key, const char *text) {
  fprintf(out, "\"%s\": %s", key, *text ? "\"" : "null");
  for (const char *letter = text; *letter; letter++) {
    if (*letter == '"' || *letter == '\\') fputc('\\', out);
    fputc(*letter, out);
  }
  if (*text) fputc('"', out);
}

static void print_number_if(FILE *out, const char *key, bool is_known, int64_t number) {
  fprintf(out, ", \"%s\": ", key);
  is_known ? fprintf(out, "%" PRId64, number) : fputs("null", out);
}

static void print_seconds(FILE *out, const char *key, plait_time time) {
  fprintf(out, ", \"%s\": %.6f", key, plait_time_to_seconds(time));
}

static const char *boolean(bool value) { return value ? "true" : "false"; }

static void print_activity(FILE *out, const char *key, const job_view *job,
                           const plait_activity *activity) {
  fprintf(out, ", \"%s\": %s", key, activity->call.text[0] ? "{" : "null");
  if (!activity->call.text[0]) return;
  size_t number = number_in_job(job, activity->comm);
  print_string(out, "call", activity->call.text);
  print_number_if(out, "communicator", number > 0, (int64_t)number);
  print_seconds(out, "seconds", activity->duration);
  print_seconds(out, "seconds_without_progress", activity->idle);
  fprintf(out, ", \"blocks\": %s}", boolean(activity->blocks));
}

static void print_answer(FILE *out, const job_view *job, const plait_survey_answer *answer) {
  fprintf(out, ", \"has_failed\": %s, \"collectives\": %" PRIu64 ", ", boolean(answer->has_failed),
          answer->entered);
  print_string(out, "last_collective",
               answer->last.number ? plait_signature_describe(&answer->last).text : "");
  print_activity(out, "in_collective", job, &answer->collective);
  print_activity(out, "in_other_call", job, &answer->other);
  print_seconds(out, "seconds_waiting", answer->waited);
  print_seconds(out, "process_seconds_waiting", answer->process_waited);
}

static void print_rank(FILE *out, const job_view *job, const comm_view *comm, int32_t index) {
  static const char *const states[] = {
      [RANK_LOST] = "lost",         [RANK_STOPPED] = "stopped", [RANK_SILENT] = "silent",
      [RANK_DIVERGED] = "diverged", [RANK_BEHIND] = "behind",   [RANK_LEFT] = "left",
      [RANK_WAITING] = "waiting",   [RANK_RUNNING] = "running"};
  const rank_view *rank = &comm->ranks[index];
  int32_t in_job = comm == job->comms ? index : rank_in_job(job, rank);
  fprintf(out, "%s\n      {\"rank\": %d, ", index ? "," : "", index);
  print_string(out, "host", rank->member.hostname);
  print_number_if(out, "pid", rank->member.pid, rank->member.pid);
  print_number_if(out, "job_rank", in_job >= 0, in_job);
  fprintf(out, ", \"state\": \"%s\", \"blamed\": %s", states[rank->state],
          boolean(rank->member.flags & PLAIT_MEMBER_BLAMED));
  if (rank->has_answer) print_answer(out, job, &rank->answer);
  fputc('}', out);
}

static void print_job(FILE *out, const job_view *job) {
  plait_time median;
  int32_t least = rank_that_waits_least(job, &median);
  fputs("\n  {", out);
  print_string(out, "command", job->command);
  print_number_if(out, "waits_least", least >= 0, least);
  fputs(", \"communicators\": [", out);
  for (size_t i = 0; i < job->comm_count; i++) {
    const comm_view *comm = &job->comms[i];
    fprintf(out, "%s\n    {\"number\": %zu, \"size\": %d, \"shrunk\": %s, ", i ? "," : "", i + 1,
            comm->record.size, boolean(comm->record.was_shrunk));
    print_string(out, "error", comm->error);
    fputs(", \"ranks\": [", out);
    for (int32_t rank = 0; rank < comm->record.size; rank++) print_rank(out, job, comm, rank);
    fputs("]}", out);
  }
  fputs("]}", out);
}

void print_json(FILE *out, const snapshot *self) {
  fputs("{\"jobs\": [", out);
  for (job_view job = {0}; next_job(self, &job);) {
    if (job.comms != self->comms) fputc(',', out);
    print_job(out, &job);
  }
  fputs("],\n \"not_shown\": [", out);
  for (size_t i = 0, count = 0; i < self->process_count; i++) {
    const char *reason = why_missing(self, &self->processes[i]);
    if (reason)
      fprintf(out, "%s\n  {\"pid\": %d, \"reason\": \"%s\"}", count++ ? "," : "",
              self->processes[i].pid, reason);
  }
  fputs("]}\n", out);
}

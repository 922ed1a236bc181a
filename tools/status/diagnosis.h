/* Draws the conclusions from a snapshot: which communicators make a job, and each rank's state. */
#ifndef PLAIT_TOOLS_STATUS_DIAGNOSIS_H
#define PLAIT_TOOLS_STATUS_DIAGNOSIS_H

#include "snapshot.h"

/* Some communicators of a snapshot. The first stands for the whole job: it is the largest that has
 * not been shrunk. */
typedef struct {
  const comm_view *comms;
  size_t comm_count;
  const char *command;
} job_view;

/* Sets the ranks' states, drops the jobs that have no selected process, and sorts the rest. */
void diagnose(snapshot *self);
/* Then this steps through the jobs, from a zeroed one. False after the last. */
bool next_job(const snapshot *self, job_view *job);

/* The state of a rank that has not answered. */
rank_state explain_silence(const snapshot *self, const comm_view *comm, int32_t rank);

/* Ranks answer at different moments, between which a healthy job makes many calls. So these say
 * whether a call had been under way, or had made no progress, for a while when the survey began. */
bool has_lasted(const rank_view *rank, const plait_activity *activity);
bool is_stalled(const rank_view *rank, const plait_activity *activity);

/* The rank that the same process has in the job's first communicator, or -1. */
int32_t rank_in_job(const job_view *job, const rank_view *rank);
/* Communicators are numbered from 1 within their job. 0 for one that has no rank on this host. */
size_t number_in_job(const job_view *job, uint64_t key);

/* Of the first communicator's ranks, the one whose process has waited least, or -1 if fewer than
 * two have answered. */
int32_t rank_that_waits_least(const job_view *job, plait_time *median);

/* Why a selected process is in none of the jobs, or NULL if it is in one or has ended. */
const char *why_missing(const snapshot *self, const process *candidate);

#endif

/* Asks every rank of a communicator what it is doing, for plait-status.
 *
 * The question floods the connections between the gossip's neighbours, and each answer goes back
 * the way that the question came. Several ranks may start the same survey, and each then gets a
 * part of the answers. A survey dials nobody and changes nothing that the rest of the control plane
 * knows, so it has no bearing on timeouts, blame or a shrink.
 *
 * One thread uses it, without the control plane's lock. It does no I/O, and is told the time. */
#ifndef PLAIT_CONTROL_SURVEY_H
#define PLAIT_CONTROL_SURVEY_H

#include "control/control.h"

/* They get the user of the control plane's hooks, and are called with no lock held. */
typedef struct {
  void (*describe)(void *user, plait_survey_answer *answer); /* of this rank; it starts zeroed */
  void (*deliver)(void *user, const plait_survey_answer *answer); /* to a survey started here */
} plait_survey_hooks;

/* It starts zeroed but for its first two members. */
typedef struct {
  plait_control *control;
  plait_survey_hooks hooks;
  struct plait_survey_memory *memory; /* NULL until somebody asks */
} plait_survey;

void plait_survey_free(plait_survey *survey);

/* `id` is random. This rank's own answer is delivered at once. */
void plait_survey_start(plait_survey *survey, uint64_t id, plait_time now);

/* False for a control message that is no survey's. A malformed one of a survey's is ignored. */
bool plait_survey_receive(plait_survey *survey, int32_t from, const void *message, size_t size,
                          plait_time now);

/* Fills in what the call history and the sticky error say of this rank. */
void plait_survey_describe_history(const plait_control *control, plait_survey_answer *answer);

#endif

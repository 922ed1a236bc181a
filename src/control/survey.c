/* Forwards questions and answers, and bounds what they may cost. */
#include "control/survey.h"

#include <stdlib.h>

enum {
  SURVEYS_KEPT = 16,
  /* A neighbour that has ignored this many questions gets no more until it is heard from. They
   * would fill a stopped rank's socket, and a connection that stays full is taken for lost. */
  MOST_IGNORED = 4,
  STARTED_HERE = -1
};
/* A rank that forgot a survey while its question was still going round would flood it again. So it
 * rather takes no part in a new one. */
#define SHORTEST_MEMORY (250 * PLAIT_MILLISECOND)

typedef struct {
  uint32_t kind;
  uint32_t hops; /* no message is forwarded more often than there are ranks */
  uint64_t id;
} survey_header;

typedef struct {
  survey_header header;
  plait_survey_answer answer; /* only in PLAIT_CONTROL_ANSWER */
} survey_message;

_Static_assert(sizeof(survey_message) <= PLAIT_CONTROL_MESSAGE_MAX, "an answer fits a message");

typedef struct {
  uint64_t id;
  plait_time began; /* or 0 */
  int32_t asker;    /* the neighbour from which the question came first, or STARTED_HERE */
} known_survey;

typedef struct plait_survey_memory {
  known_survey known[SURVEYS_KEPT];
  size_t oldest;
  uint8_t ignored[]; /* by rank */
} survey_memory;

void plait_survey_free(plait_survey *survey) { free(survey->memory); }

/* False if memory is short, which only leaves the question unanswered. */
static bool allocate(plait_survey *survey) {
  if (!survey->memory)
    survey->memory = calloc(1, sizeof(survey_memory) + (size_t)survey->control->gossip.size);
  return survey->memory;
}

static const known_survey *find(const survey_memory *memory, uint64_t id) {
  for (const known_survey *known = memory->known; known < memory->known + SURVEYS_KEPT; known++)
    if (known->began && known->id == id) return known;
  return NULL;
}

/* False if it is known already, or there is no room for it. */
static bool remember(survey_memory *memory, known_survey new_survey) {
  known_survey *oldest = &memory->known[memory->oldest];
  if (find(memory, new_survey.id) ||
      (oldest->began && new_survey.began - oldest->began < SHORTEST_MEMORY))
    return false;
  *oldest = new_survey;
  memory->oldest = (memory->oldest + 1) % SURVEYS_KEPT;
  return true;
}

static void send_to(const plait_survey *survey, int32_t rank, const void *message, size_t size) {
  const plait_control_hooks *hooks = &survey->control->gossip.hooks;
  hooks->send(hooks->user, rank, message, size);
}

static void ask_neighbours(const plait_survey *survey, survey_header question, int32_t asker) {
  const plait_gossip *gossip = &survey->control->gossip;
  if (question.hops++ >= (uint32_t)gossip->size) return;
  plait_mutex_lock(&survey->control->lock);
  for (int32_t i = 0; i < gossip->neighbour_count; i++) {
    int32_t rank = gossip->neighbours[i];
    if (rank == asker || survey->memory->ignored[rank] == MOST_IGNORED) continue;
    survey->memory->ignored[rank]++;
    send_to(survey, rank, &question, sizeof question);
  }
  plait_mutex_unlock(&survey->control->lock);
}

static void pass_back(const plait_survey *survey, survey_message *message, int32_t asker) {
  const plait_gossip *gossip = &survey->control->gossip;
  if (asker == STARTED_HERE)
    survey->hooks.deliver(gossip->hooks.user, &message->answer);
  else if (message->header.hops++ < (uint32_t)gossip->size)
    send_to(survey, asker, message, sizeof *message);
}

static void give_answer(const plait_survey *survey, uint64_t id, int32_t asker) {
  survey_message message = {.header = {.kind = PLAIT_CONTROL_ANSWER, .id = id}};
  survey->hooks.describe(survey->control->gossip.hooks.user, &message.answer);
  pass_back(survey, &message, asker);
}

void plait_survey_start(plait_survey *survey, uint64_t id, plait_time now) {
  if (allocate(survey) && remember(survey->memory, (known_survey){id, now, STARTED_HERE}))
    ask_neighbours(survey, (survey_header){.kind = PLAIT_CONTROL_QUESTION, .id = id}, STARTED_HERE);
  give_answer(survey, id, STARTED_HERE);
}

static void take_question(const plait_survey *survey, int32_t from, survey_header question,
                          plait_time now) {
  if (remember(survey->memory, (known_survey){question.id, now, from})) {
    ask_neighbours(survey, question, from);
    give_answer(survey, question.id, from);
  } else {
    send_to(survey, from, &(survey_header){.kind = PLAIT_CONTROL_NO_ANSWER}, sizeof question);
  }
}

bool plait_survey_receive(plait_survey *survey, int32_t from, const void *bytes, size_t size,
                          plait_time now) {
  survey_message message;
  const survey_header *header = &message.header;
  if (size < sizeof *header) return false;
  memcpy(&message, bytes, PLAIT_MIN(size, sizeof message));
  if (header->kind < PLAIT_CONTROL_QUESTION || header->kind > PLAIT_CONTROL_NO_ANSWER) return false;
  const plait_gossip *gossip = &survey->control->gossip;
  if (from == gossip->rank || !allocate(survey)) return true;
  survey->memory->ignored[from] = 0;
  if (header->kind == PLAIT_CONTROL_QUESTION) take_question(survey, from, *header, now);
  if (header->kind != PLAIT_CONTROL_ANSWER || size != sizeof message) return true;
  const known_survey *known = find(survey->memory, header->id);
  if (known && plait_survey_answer_check(&message.answer, gossip->size))
    pass_back(survey, &message, known->asker);
  return true;
}

void plait_survey_describe_history(const plait_control *control, plait_survey_answer *answer) {
  answer->rank = control->gossip.rank;
  answer->has_failed = plait_sticky_error_status(&control->error) != PLAIT_OK;
  answer->entered = plait_call_history_entered(&control->history);
  plait_signature last;
  if (plait_call_history_find(&control->history, answer->entered, &last)) answer->last = last;
}

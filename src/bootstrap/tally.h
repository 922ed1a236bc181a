/* Rank 0's count of the cards in one round, whichever way they arrive, and its verdict. */
#ifndef PLAIT_BOOTSTRAP_TALLY_H
#define PLAIT_BOOTSTRAP_TALLY_H

#include "bootstrap/card.h"

/* How long rank 0 holds back a failure, so that ranks that are just starting hear it too. */
#define PLAIT_TALLY_GRACE (750 * PLAIT_MILLISECOND)

typedef struct {
  const plait_settings *settings;
  plait_card *cards; /* by rank; rank 0's is there from the start */
  int32_t heard;     /* processes, whether or not they fit */
  int32_t expected;  /* the largest size that any has named */
  plait_time due;    /* when the verdict goes out, whoever is missing */
  plait_verdict verdict;
} plait_tally;

plait_tally plait_tally_start(const plait_settings *settings, const plait_card *mine,
                              plait_card *cards);
bool plait_tally_has(const plait_tally *tally, int32_t rank);
/* Takes a parsed card. One that it has already is not counted again. */
void plait_tally_add(plait_tally *tally, const plait_card *card);
/* Makes the last error the verdict, unless there was an earlier failure. After PLAIT_ERR_TIMEOUT
 * the verdict names the missing ranks instead. */
void plait_tally_fail(plait_tally *tally, plait_status status);
bool plait_tally_is_final(const plait_tally *tally);

#endif

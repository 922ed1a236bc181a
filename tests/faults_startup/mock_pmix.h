/* What plait loads in place of PMIx. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_MOCK_PMIX_H
#define PLAIT_TESTS_FAULTS_STARTUP_MOCK_PMIX_H

#include "bootstrap/card.h"
#include "faults_startup/attempt.h"

/* In memory that the ranks share. */
typedef struct {
  const atomic_int *failed; /* ranks */
  atomic_int arrivals;      /* at fences */
  plait_card cards[2][RANKS];
} pmix_board;

/* In a rank. */
void use_pmix(pmix_board *shared, int rank);
/* Ends a fence that plait has given up, which must then disturb nothing. */
void finish_pmix(void);

#endif

/* What plait loads in place of PMIx. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_MOCK_PMIX_H
#define PLAIT_TESTS_FAULTS_STARTUP_MOCK_PMIX_H

#include "bootstrap/rank_info.h"
#include "faults_startup/attempt.h"

/* In memory that the ranks share. */
typedef struct {
  const atomic_int *failed; /* ranks */
  atomic_int arrivals;      /* at fences */
  plait_rank_info infos[2][RANKS];
} pmix_server;

/* In a rank. */
void use_pmix(pmix_server *shared, int rank);
/* Ends a fence that plait has given up, which must then disturb nothing. */
void finish_pmix(void);

#endif

/* Counts cards, and says what was wrong with a round. */
#include "bootstrap/tally.h"

#include <stdio.h>
#include <string.h>

plait_tally plait_tally_start(const plait_settings *settings, const plait_card *mine,
                              plait_card *cards) {
  plait_tally tally = {.settings = settings, .cards = cards, .due = PLAIT_NEVER};
  memset(cards, 0, (size_t)mine->size * sizeof *cards);
  cards[0] = *mine;
  tally.heard = 1;
  tally.expected = mine->size;
  plait_status status = plait_card_check(mine, mine, settings->secret);
  if (status != PLAIT_OK) plait_tally_fail(&tally, status);
  return tally;
}

bool plait_tally_has(const plait_tally *tally, int32_t rank) {
  return rank < tally->cards[0].size && tally->cards[rank].version != 0;
}

void plait_tally_add(plait_tally *tally, const plait_card *card) {
  plait_status status = plait_card_check(&tally->cards[0], card, tally->settings->secret);
  tally->expected = PLAIT_MAX(tally->expected, card->size);
  if (!plait_tally_has(tally, card->rank)) {
    tally->heard++;
    if (card->rank < tally->cards[0].size) tally->cards[card->rank] = *card;
  } else if (!plait_card_same_owner(card, &tally->cards[card->rank])) {
    tally->heard++;
    if (status == PLAIT_OK) status = plait_card_clash(&tally->cards[card->rank], card);
  }
  if (status == PLAIT_ERR_PEER_LOST && card->failure == PLAIT_ERR_TIMEOUT)
    status = PLAIT_ERR_TIMEOUT;
  if (status != PLAIT_OK) plait_tally_fail(tally, status);
}

static void name_missing(const plait_tally *tally) {
  char list[256] = "";
  size_t used = 0;
  int32_t size = tally->cards[0].size;
  int32_t missing = 0;
  for (int32_t rank = 0; rank < size; rank++) {
    if (plait_tally_has(tally, rank)) continue;
    if (++missing <= 16)
      used +=
          (size_t)snprintf(list + used, sizeof list - used, "%srank %d", used ? ", " : "", rank);
  }
  if (missing > 16) (void)snprintf(list + used, sizeof list - used, " and %d more", missing - 16);
  if (!missing) return;
  plait_error_set("start-up timed out (PLAIT_TIMEOUT): of %d ranks, %s never came", size, list);
}

void plait_tally_fail(plait_tally *tally, plait_status status) {
  bool urgent = status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_ABORTED;
  plait_time due = plait_now() + (urgent ? 0 : PLAIT_TALLY_GRACE);
  tally->due = PLAIT_MIN(tally->due, due);
  if (tally->verdict.status != PLAIT_OK) return;
  if (status == PLAIT_ERR_TIMEOUT) name_missing(tally);
  tally->verdict.status = status;
  char *message = tally->verdict.message;
  (void)snprintf(message, sizeof tally->verdict.message, "%s", plait_last_error());
  for (; *message; message++)
    if ((uint8_t)*message < ' ') *message = '?';
}

bool plait_tally_is_final(const plait_tally *tally) {
  return tally->heard >= tally->expected || plait_now() >= tally->due;
}

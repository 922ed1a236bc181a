/* How many control connections a rank of a large job is asked for. */
#include <criterion/criterion.h>

#include "control/control.h"

enum { RANKS = 1024, GAP = RANKS / 2 };

static void note_receiver(void *is_neighbour, int32_t rank, const void *message, size_t size) {
  (void)message, (void)size;
  ((bool *)is_neighbour)[rank] = true;
}

static void ignore(void *user) { (void)user; }

static void locate(void *user, int32_t rank, char *text, size_t capacity) {
  (void)user, (void)rank, (void)capacity;
  *text = '\0';
}

Test(neighbours, few_turn_to_one_rank_when_half_the_job_has_left) {
  int dialled_by[RANKS] = {0};
  for (int32_t rank = 0; rank < GAP; rank++) {
    bool is_neighbour[RANKS] = {0};
    plait_control control;
    plait_control_hooks hooks = {is_neighbour, note_receiver, ignore, ignore, locate};
    cr_assert_eq(plait_control_init(&control, rank, RANKS, PLAIT_SECOND, hooks), PLAIT_OK);
    for (int32_t gone = GAP; gone < RANKS; gone++)
      plait_control_peer_disconnected(&control, gone, NULL);
    plait_status status;
    (void)plait_control_join(&control, 0, PLAIT_SECOND, 0, &status);
    plait_control_free(&control);
    cr_assert(is_neighbour[(rank + 1) % GAP], "the ring is broken after rank %d", rank);
    for (int32_t other = 0; other < RANKS; other++) dialled_by[other] += is_neighbour[other];
  }
  for (int32_t rank = 0; rank < GAP; rank++)
    cr_assert_leq(dialled_by[rank], 64, "%d ranks dial rank %d", dialled_by[rank], rank);
}

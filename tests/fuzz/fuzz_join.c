/* What a newcomer and a job read of each other: a request, an announcement, an invitation, the
 * newcomers' infos in a round, and rank 0's verdict. The first byte says which. */
#include "bootstrap/join/decisions.h"
#include "fuzz/fuzz.h"

enum { MEMBERS = 2, NEWCOMERS = 2 };

static void check_failure(plait_status status) {
  REQUIRE(plait_is_status(status));
  for (const char *text = plait_last_error(); status != PLAIT_OK && *text; text++)
    REQUIRE((uint8_t)*text >= ' ');
}

static void read_request(fuzz_input *input) {
  plait_join_request request;
  take_bytes(input, &request, sizeof request);
  plait_status status = plait_join_request_check(&request, &(plait_settings){0});
  check_failure(status);
  REQUIRE((status == PLAIT_OK) == (request.transport == PLAIT_TRANSPORT_AUTO && !request.tls));
}

static void read_announcement(fuzz_input *input) {
  plait_rank_info announced;
  plait_status status = plait_announcement_parse(input->bytes, input->size, &announced);
  check_failure(status);
  if (status != PLAIT_OK) return;
  REQUIRE(announced.address_count <= PLAIT_MAX_ADDRESSES);
  REQUIRE(memchr(announced.socket_name, 0, sizeof announced.socket_name));
  REQUIRE(memchr(announced.hostname, 0, sizeof announced.hostname));
}

static void read_invitation(fuzz_input *input) {
  plait_invitation invitation;
  take_bytes(input, &invitation, sizeof invitation);
  plait_status status = plait_invitation_check(&invitation);
  check_failure(status);
  REQUIRE(status != PLAIT_OK || (invitation.rank > 0 && invitation.rank < invitation.size &&
                                 invitation.size <= PLAIT_MAX_RANKS));
}

/* Whatever newcomers send, the members either start up with it or try again. */
static void judge_round(fuzz_input *input) {
  plait_rank_info all[MEMBERS + NEWCOMERS];
  for (int32_t rank = 0; rank < MEMBERS; rank++)
    all[rank] =
        (plait_rank_info){.version = PLAIT_WIRE_VERSION, .rank = rank, .size = MEMBERS + NEWCOMERS};
  take_bytes(input, all + MEMBERS, NEWCOMERS * sizeof *all);
  plait_growth growth = {.members = MEMBERS, .newcomers = NEWCOMERS, .step = PLAIT_GROW_PREPARE};
  plait_grow_verdict verdict = plait_growth_judge(&growth, all, NULL);
  check_failure(plait_bootstrap_reply_parse(&verdict.reply));
  plait_growth_hear(&growth, &verdict);
  REQUIRE(growth.step == PLAIT_GROW_DISCARD ||
          (growth.step == PLAIT_GROW_PREPARE &&
           plait_rank_info_check_all(&all[0], all, NULL) == PLAIT_OK));
}

static void hear_verdict(fuzz_input *input) {
  plait_grow_verdict verdict;
  take_bytes(input, &verdict, sizeof verdict);
  plait_growth growth = {.members = MEMBERS};
  plait_growth_hear(&growth, &verdict);
  REQUIRE(growth.newcomers >= 0 && growth.newcomers <= PLAIT_MOST_NEWCOMERS);
  if (growth.step != PLAIT_GROW_REFUSED) return;
  plait_status status = plait_bootstrap_reply_parse(&verdict.reply);
  REQUIRE(status != PLAIT_OK);
  check_failure(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static void (*const readers[])(fuzz_input *) = {read_request, read_announcement, read_invitation,
                                                  judge_round, hear_verdict};
  fuzz_input input = {bytes, size};
  readers[take_byte(&input) % PLAIT_LENGTH(readers)](&input);
  return 0;
}

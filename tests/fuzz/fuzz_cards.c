/* The cards and verdicts of start-up, as a store that lies would give them. The first byte is the
 * rank. Each get then takes a byte that says what it finds, and that is XORed with the input, so
 * zeros are a job that starts and the seeds outlast a change of version. */
#include "bootstrap/network.h"
#include "bootstrap/store.h"
#include "fuzz/fuzz.h"
#include "socket/handshake.h"

enum { RANKS = 3 };
enum { ABSENT = 1, SHORTER = 2, LONGER = 4 };

typedef struct {
  plait_verdict verdict;
  plait_card cards[RANKS];
} table;

static table honest_table(void) {
  table honest = {0};
  for (int32_t rank = 0; rank < RANKS; rank++)
    honest.cards[rank] = (plait_card){.version = PLAIT_WIRE_VERSION,
                                      .rank = rank,
                                      .nonce = {(uint8_t)rank},
                                      .size = RANKS,
                                      .machine = (uint64_t)rank,
                                      .address_count = 1,
                                      .addresses = {{.ip = {0xfd, (uint8_t)rank}}}};
  return honest;
}

static plait_status set(void *user, const char *key, const void *value, size_t size) {
  (void)user, (void)key, (void)value, (void)size;
  return PLAIT_OK;
}

static plait_status get(void *user, const char *key, double seconds, void *value, size_t capacity,
                        size_t *size) {
  (void)seconds;
  fuzz_input *input = user;
  if (!input->size) return PLAIT_ERR_SYSTEM;
  uint8_t finding = take_byte(input);
  if (finding & ABSENT) return PLAIT_ERR_TIMEOUT;
  table honest = honest_table();
  const char *slot = strrchr(key, '.') + 1;
  uint8_t *bytes = (uint8_t *)&honest.cards[strtol(slot, NULL, 10)];
  *size = sizeof(plait_card) * (strcmp(slot, "objection") == 0 ? 2 : 1);
  if (strcmp(slot, "verdict") == 0) bytes = (uint8_t *)&honest, *size = sizeof honest;
  if (finding & SHORTER) *size = take_byte(input);
  for (size_t i = 0; i < PLAIT_MIN(*size, capacity); i++)
    ((uint8_t *)value)[i] = bytes[i] ^ take_byte(input);
  if (finding & LONGER) *size += capacity;
  return PLAIT_OK;
}

static int32_t is_tired(void *sleeps) { return ++*(int *)sleeps > 3; }

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  plait_card mine = honest_table().cards[take_byte(&input) % RANKS];
  plait_settings settings = {
      .timeout = PLAIT_MILLISECOND / 2, .interrupted = is_tired, .interrupted_user = &(int){0}};
  plait_exchange *exchange;
  plait_open_store store = {.calls = {.user = &input, .set = set, .get = get}};
  REQUIRE(plait_store_exchange_open(&settings, store, &exchange) == PLAIT_OK);
  plait_card all[RANKS];
  if (exchange->swap(exchange, &mine, all) == PLAIT_OK &&
      plait_card_check_all(&mine, all, NULL) == PLAIT_OK) {
    for (int32_t rank = 0; rank < RANKS; rank++) {
      REQUIRE(all[rank].rank == rank && all[rank].size == RANKS);
      REQUIRE(memchr(all[rank].hostname, 0, sizeof all[rank].hostname));
      REQUIRE(memchr(all[rank].socket_name, 0, sizeof all[rank].socket_name));
      REQUIRE(all[rank].address_count <= PLAIT_MAX_ADDRESSES);
    }
    if (plait_network_choose(&settings, all, &plait_wildcard, &mine) == PLAIT_OK)
      REQUIRE(mine.address_count == 1);
  }
  exchange->close(exchange);
  return 0;
}

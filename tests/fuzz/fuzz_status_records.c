/* The names of sockets and the records that plait-status reads, and all that it prints of them. */
#include <cjson/cJSON.h>
#include <locale.h>

#include "fuzz/fuzz.h"
#include "status/print.h"

/* Larger communicators would only be slow. */
enum { MOST_RANKS = 256, NAMES = 3, NAME_BYTES = 80 };

static void ignore_request(process *from, uint64_t comm) { (void)from, (void)comm; }

static bool is_too_large(const snapshot *found) {
  for (size_t i = 0; i < found->comm_count; i++)
    if (found->comms[i].record.size > MOST_RANKS) return true;
  return false;
}

static void read_records(snapshot *found, fuzz_input *input) {
  while (found->process_count > 0 && input->size && !is_too_large(found)) {
    process *from = &found->processes[take_byte(input) % found->process_count];
    size_t length = PLAIT_MIN(take_number(input), sizeof from->input - from->received);
    take_bytes(input, from->input + from->received, length);
    from->received += length;
    if (!snapshot_read_records(found, from, PLAIT_MILLISECOND, ignore_request)) {
      from->state = PROCESS_OF_OTHER_VERSION;
      from->received = 0;
    }
  }
}

static void check_output(const snapshot *found) {
  char *text;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  print_json(out, found);
  REQUIRE(fflush(out) == 0);
  cJSON *json = cJSON_ParseWithOpts(text, NULL, true);
  REQUIRE(json);
  cJSON_Delete(json);
  print_text(out, found, false);
  print_text(out, found, true);
  REQUIRE(fclose(out) == 0 && mbstowcs(NULL, text, 0) != (size_t)-1 && !strstr(text, "\xc2\x9b"));
  for (size_t i = 0; i < length; i++) REQUIRE(text[i] == '\n' || (uint8_t)text[i] >= ' ');
  free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  snapshot found = {0};
  static bool has_locale;
  REQUIRE(has_locale || (has_locale = setlocale(LC_CTYPE, "C.UTF-8")));
  for (int i = 0; i < NAMES; i++) {
    char name[NAME_BYTES + 1] = "";
    take_bytes(&input, name, NAME_BYTES);
    snapshot_add_socket(&found, name);
  }
  for (size_t i = 0; i < found.process_count; i++) {
    uint8_t flags = take_byte(&input);
    found.processes[i].state = PROCESS_ASKED;
    found.processes[i].is_selected = flags & 1;
    found.processes[i].is_stopped = flags & 2;
  }
  read_records(&found, &input);
  if (!is_too_large(&found)) {
    diagnose(&found);
    check_output(&found);
  }
  snapshot_free(&found);
  return 0;
}

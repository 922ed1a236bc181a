/* Prints the library's table of algorithms. */
#include "info/algorithms.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "algorithms/choices.h"
#include "info/shape.h"

typedef struct {
  char text[48];
} size_text;

static size_text describe_size(const char *before, uint64_t bytes) {
  bool in_kib = bytes > 0 && bytes % PLAIT_KIB == 0;
  size_text size;
  (void)snprintf(size.text, sizeof size.text, "%s%" PRIu64 " %s", before,
                 in_kib ? bytes / PLAIT_KIB : bytes, in_kib ? "KiB" : "B");
  return size;
}

static void print_rows(const plait_choices *choices, plait_collective collective) {
  bool is_first_without_limit = true;
  for (int32_t index = 0; index < choices->counts[collective]; index++) {
    const plait_choice *row = &choices->rows[collective][index];
    size_text limit = describe_size("up to ", row->most_bytes);
    const char *length = row->most_bytes < UINT64_MAX ? limit.text
                         : !is_first_without_limit    ? "other blocks"
                         : index > 0                  ? "longer"
                                                      : "any";
    is_first_without_limit &= row->most_bytes < UINT64_MAX;
    printf("%-15s %-16s %-10s %s%s\n", index == 0 ? plait_collectives[collective].name : "", length,
           describe_size("", row->message_bytes).text, plait_algorithm_names[row->algorithm],
           row->needs_plain_blocks ? " *" : "");
  }
}

static void print_table(const plait_topology *topology, plait_transport_choice transport) {
  plait_choices choices;
  plait_choices_init(&choices, topology, false, transport);
  printf("ranks: %d, hosts: %d, transport: %s\n\n", topology->size, topology->host_count,
         plait_transport_names[transport]);
  printf("%-15s %-16s %-10s %s\n", "collective", "tensor or block", "messages", "algorithm");
  for (plait_collective c = PLAIT_BARRIER; c < PLAIT_COLLECTIVE_COUNT; c++) print_rows(&choices, c);
  printf("\n* only for equal blocks whose elements are whole bytes, up to %d\n",
         PLAIT_PLAIN_ELEMENT_BYTES);
}

plait_status print_algorithms(const char *shape) {
  plait_settings settings;
  plait_status status = plait_settings_read(NULL, &settings);
  if (status != PLAIT_OK) return status;
  int32_t size = 0;
  uint64_t *hosts = NULL;
  plait_topology topology = {0};
  status = shape_parse(shape, &size, &hosts);
  if (status == PLAIT_OK) status = plait_topology_init(&topology, hosts, size, true);
  if (status == PLAIT_OK) print_table(&topology, settings.transport);
  plait_topology_free(&topology);
  free(hosts);
  plait_settings_free(&settings);
  return status;
}

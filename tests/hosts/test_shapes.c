/* What a long allreduce sends and holds, with real ranks on hosts of many shapes. With
 * PLAIT_TEST_SHAPES set it takes all of its list, and with --verbose it prints the figures. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "info/shape.h"
#include "support/chunks.h"
#include "support/communicator.h"
#include "support/resources.h"
#include "support/socket_bytes.h"
#include "support/tensors.h"

TestSuite(shapes, .timeout = 900);

enum { MIB = 1 << 20, SHORT_BYTES = 8 * MIB, LONG_BYTES = 32 * MIB };

typedef struct {
  uint64_t socket_bytes, counted_bytes; /* of the short call */
  size_t shortest_message, memory;      /* of the long one */
} rank_costs;

static void sum(const test_rank *self, int32_t *values, int64_t bytes) {
  int64_t count = bytes / 4;
  for (int64_t i = 0; i < count; i++) values[i] = (int32_t)(i % 65521) + self->rank;
  DLTensor *tensor = VECTOR(values, INT32, count);
  CHECK_OK(plait_allreduce(self->comm, tensor, tensor, plait_reduction_find("sum"), NULL));
  for (int64_t i = 0; i < count; i++)
    if (values[i] != i % 65521 * self->size + self->size * (self->size - 1) / 2)
      FAIL("element %ld is %d", (long)i, values[i]);
  ranks_meet(self->size);
}

static struct {
  const plait_comm *comm;
  const plait_transport *real;
  plait_transport transport;
  size_t shortest;
} watch = {.shortest = SIZE_MAX};

static bool send_and_note_length(plait_link *link, const void *header, const void *data,
                                 size_t bytes) {
  int32_t peer = 0;
  while (plait_link_table_find(&watch.comm->links, PLAIT_COLLECTIVE_LINK, peer) != link) peer++;
  if (!is_sending_last_chunk(watch.comm, peer)) watch.shortest = PLAIT_MIN(watch.shortest, bytes);
  return watch.real->send(link, header, data, bytes);
}

static void watch_network_links(const test_rank *self) {
  watch.comm = self->comm;
  for (int32_t peer = 0; peer < self->size; peer++) {
    plait_link *link = plait_link_table_find(&self->comm->links, PLAIT_COLLECTIVE_LINK, peer);
    if (!link || self->hosts[peer] == self->hosts[self->rank]) continue;
    watch.real = link->transport;
    watch.transport = *link->transport;
    watch.transport.send = send_and_note_length;
    link->transport = &watch.transport;
  }
}

static void measure(test_rank *self) {
  rank_costs *costs = (rank_costs *)self->shared + self->rank;
  int32_t *values = memset(malloc(LONG_BYTES), 1, LONG_BYTES);
  size_t resident = resident_bytes();
  uint64_t before = bytes_out_of_sockets();
  sum(self, values, SHORT_BYTES);
  costs->socket_bytes = bytes_out_of_sockets() - before;
  plait_counters counters = {.struct_size = sizeof counters};
  CHECK_OK(plait_comm_get_counters(self->comm, &counters));
  costs->counted_bytes = counters.bytes_sent;
  watch_network_links(self);
  ranks_meet(self->size);
  sum(self, values, LONG_BYTES);
  costs->shortest_message = watch.shortest;
  costs->memory = resident_bytes() - resident;
  free(values);
}

static void expect_costs(const char *shape) {
  int32_t size, ranks_on[TEST_MOST_RANKS] = {0}, largest = 0;
  uint64_t *hosts, host_bytes[TEST_MOST_RANKS] = {0};
  char letters[TEST_MOST_RANKS + 1] = "";
  cr_assert_eq(shape_parse(shape, &size, &hosts), PLAIT_OK);
  for (int32_t rank = 0; rank < size; rank++) {
    letters[rank] = (char)('a' + hosts[rank]);
    largest = PLAIT_MAX(largest, ++ranks_on[hosts[rank]]);
  }
  running_job *job =
      start_communicator((test_job){.size = size, .hosts = letters, .deadline = 300}, measure);
  finish_ranks(job);

  const rank_costs *costs = job_shared(job);
  rank_costs worst = {.shortest_message = SIZE_MAX};
  for (int32_t rank = 0; rank < size; rank++) {
    host_bytes[hosts[rank]] += costs[rank].socket_bytes;
    worst.socket_bytes = PLAIT_MAX(worst.socket_bytes, host_bytes[hosts[rank]]);
    if (ranks_on[hosts[rank]] == largest)
      worst.counted_bytes = PLAIT_MAX(worst.counted_bytes, costs[rank].counted_bytes);
    worst.shortest_message = PLAIT_MIN(worst.shortest_message, costs[rank].shortest_message);
    worst.memory = PLAIT_MAX(worst.memory, costs[rank].memory);
  }
  double least = 2.0 * SHORT_BYTES * (1 - 1.0 / (double)(hosts[size - 1] + 1));
  double tensors = (double)worst.counted_bytes / SHORT_BYTES;
  cr_log_info(
      "%s: a host sends %.3f of the least, a rank %.2f tensors; shortest message %zd, %zu "
      "MiB of memory",
      shape, least > 0 ? (double)worst.socket_bytes / least : 0, tensors,
      (ssize_t)worst.shortest_message, worst.memory / MIB);
  cr_expect(worst.socket_bytes >= least && worst.socket_bytes <= 1.1 * least, "%s: %lu bytes",
            shape, (unsigned long)worst.socket_bytes);
  cr_expect(tensors > 0.9 && tensors <= 2.3, "%s: %g tensors", shape, tensors);
  cr_expect(worst.shortest_message >= 64 * PLAIT_KIB &&
                (least == 0) == (worst.shortest_message == SIZE_MAX),
            "%s: a message of %zu bytes", shape, worst.shortest_message);
  cr_expect(worst.memory < (size_t)64 * MIB, "%s: %zu bytes of memory", shape, worst.memory);
  free(hosts);
}

Test(shapes, a_long_allreduce_sends_little_in_long_messages) {
  if (SANITIZED) cr_skip_test("a sanitizer's own memory would be counted");
  need_tcp_counters();
  static const char *const shapes[] = {"16+1", "24x1", "24",  "12+5+2", "11x4",      "14x7",
                                       "17x1", "2x24", "5x3", "18x2",   "8+4+2+1+1", "20+17x1"};
  size_t count = getenv("PLAIT_TEST_SHAPES") ? PLAIT_LENGTH(shapes) : 2;
  for (size_t i = 0; i < count; i++) expect_costs(shapes[i]);
}

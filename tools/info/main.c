/* plait-info: starts a job as any program would, prints what it found, and checks that every pair
 * of ranks can talk. */
#include <plait/plait.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/misspelling.h"
#include "base/settings.h"
#include "info/algorithms.h"

enum { EXIT_USAGE = 2, DEFAULT_TIMEOUT_SECONDS = 30, KERNELS_BYTES = 16, PEERS_AT_ONCE = 32 };

static const char usage[] =
    "usage: LAUNCHER plait-info\n"
    "       plait-info --shape SHAPE\n"
    "\n"
    "Run it as you would run your program. Rank 0 prints the launcher found and, for each rank,\n"
    "its host, its addresses and the transport from rank 0. Then every rank sends to every\n"
    "other. It gives up after 30 seconds, unless PLAIT_TIMEOUT says otherwise.\n"
    "\n"
    "With --shape it starts no job, and prints which algorithms one of that shape would use.\n"
    "24x8 is 24 hosts of 8 ranks, 96 is one host, and 16+2x4 is a host of 16 and two of 4.\n";

static DLTensor bytes_at(void *data, int64_t *size) {
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = size};
}

static plait_peer_info peer_of(const plait_comm *comm, int32_t rank) {
  plait_peer_info peer = {.struct_size = sizeof peer};
  plait_comm_get_peer(comm, rank, &peer);
  return peer;
}

static const char *plural(int32_t count) { return count == 1 ? "" : "s"; }

static void print_whether_gloo_is_replaced(void) {
  bool is_on;
  if (plait_variable_switch("PLAIT_REPLACE_GLOO", &is_on) != PLAIT_OK)
    printf("PyTorch:  refuses gloo groups, since %s\n", plait_last_error());
  else if (is_on)
    printf("PyTorch:  gets plait in place of gloo, since PLAIT_REPLACE_GLOO is on\n");
  if (plait_variable_switch("PLAIT_REPLACE_JAX", &is_on) != PLAIT_OK)
    printf("JAX:      cannot be imported, since %s\n", plait_last_error());
  else if (is_on)
    printf("JAX:      gets plait in place of gloo, since PLAIT_REPLACE_JAX is on\n");
}

/* This needs no communication, so the table is printed even if the other ranks cannot be reached.
 */
static void print_ranks(const plait_comm *comm) {
  int32_t size = plait_comm_size(comm);
  int32_t hosts = 0;
  int width = (int)strlen("name");
  for (int32_t rank = 0; rank < size; rank++) {
    plait_peer_info peer = peer_of(comm, rank);
    if (peer.host == hosts) hosts++;
    if ((int)strlen(peer.hostname) > width) width = (int)strlen(peer.hostname);
  }
  printf("version:  plait %s\n", plait_version());
  printf("launcher: %s\n", peer_of(comm, 0).launcher);
  print_whether_gloo_is_replaced();
  printf("job:      %d rank%s on %d host%s\n\n", size, plural(size), hosts, plural(hosts));
  printf("%5s %5s  %-*s %8s  %-9s  %s\n", "rank", "host", width, "name", "pid", "transport",
         "addresses");
  for (int32_t rank = 0; rank < size; rank++) {
    plait_peer_info peer = peer_of(comm, rank);
    printf("%5d %5d  %-*s %8d  %-9s  %s\n", rank, peer.host, width, peer.hostname, peer.pid,
           peer.transport, *peer.addresses ? peer.addresses : "-");
  }
  printf("\n");
  fflush(stdout);
}

static void print_kernels(char (*kernels)[KERNELS_BYTES], int32_t size) {
  printf("kernels: ");
  for (int32_t first = 0, last = 0; first < size; first = ++last) {
    while (last + 1 < size && strcmp(kernels[last + 1], kernels[first]) == 0) last++;
    printf("%s %s", first ? "," : "", kernels[first]);
    if (last - first + 1 < size)
      printf(first == last ? " (rank %d)" : " (ranks %d to %d)", first, last);
  }
  printf("\n");
}

/* Tests every link: each rank sends every other the name of its instruction set. */
static plait_status exchange_with_all(plait_comm *comm, char (*kernels)[KERNELS_BYTES]) {
  int32_t rank = plait_comm_rank(comm);
  int32_t size = plait_comm_size(comm);
  int64_t length = KERNELS_BYTES;
  snprintf(kernels[rank], KERNELS_BYTES, "%s", peer_of(comm, rank).isa);
  DLTensor own = bytes_at(kernels[rank], &length);
  plait_status status = PLAIT_OK;
  for (int32_t shift = 1; shift < size && status == PLAIT_OK;) {
    plait_request *requests[2 * PEERS_AT_ONCE];
    int count = 0;
    for (; shift < size && count < 2 * PEERS_AT_ONCE && status == PLAIT_OK; shift++) {
      int32_t from = (rank + size - shift) % size;
      DLTensor theirs = bytes_at(kernels[from], &length);
      status = plait_recv(comm, &theirs, from, 0, &requests[count]);
      if (status != PLAIT_OK) break;
      status = plait_send(comm, &own, (rank + shift) % size, 0, &requests[++count]);
      if (status == PLAIT_OK) count++;
    }
    if (status != PLAIT_OK) plait_comm_abort(comm);
    while (count > 0) {
      plait_status ended = plait_wait(requests[--count]);
      if (status == PLAIT_OK) status = ended;
    }
  }
  return status == PLAIT_OK ? plait_barrier(comm, NULL) : status;
}

static bool succeeded(plait_status status, const char *what) {
  if (status != PLAIT_OK)
    fprintf(stderr, "plait-info: %s (%s): %s\n", what, plait_status_name(status),
            plait_last_error());
  return status == PLAIT_OK;
}

static bool inspect(plait_comm *comm) {
  int32_t size = plait_comm_size(comm);
  bool prints = plait_comm_rank(comm) == 0;
  if (prints) print_ranks(comm);
  char(*kernels)[KERNELS_BYTES] = calloc((size_t)size, KERNELS_BYTES);
  if (!kernels) {
    perror("plait-info");
    return false;
  }
  bool ok = succeeded(exchange_with_all(comm, kernels), "not every pair of ranks can talk");
  if (ok && prints) {
    print_kernels(kernels, size);
    printf("links:    %s\n", size > 1 ? "every pair of ranks can talk" : "none to check");
  }
  free(kernels);
  return ok;
}

static void print_warning(void *unused, const char *sentence) {
  (void)unused;
  fprintf(stderr, "plait-info: %s\n", sentence);
}

static const char *shape_in(int count, char **arguments) {
  static const char joined[] = "--shape=";
  if (count == 2 && strncmp(arguments[1], joined, strlen(joined)) == 0)
    return arguments[1] + strlen(joined);
  return count == 3 && strcmp(arguments[1], "--shape") == 0 ? arguments[2] : NULL;
}

int main(int count, char **arguments) {
  if (count == 2 && strcmp(arguments[1], "--version") == 0) {
    printf("plait-info %s\n", plait_version());
    return EXIT_SUCCESS;
  }
  const char *shape = shape_in(count, arguments);
  if (shape) {
    if (print_algorithms(shape) == PLAIT_OK) return EXIT_SUCCESS;
    fprintf(stderr, "plait-info: %s\n", plait_last_error());
    return EXIT_USAGE;
  }
  if (count > 1) {
    bool asked = strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0;
    fputs(usage, asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
  }
  plait_report_misspellings(print_warning, NULL);
  plait_config config;
  plait_config_init(&config);
  const char *timeout = getenv("PLAIT_TIMEOUT");
  if (!timeout || !timeout[strspn(timeout, " \t\r\n")]) config.timeout = DEFAULT_TIMEOUT_SECONDS;
  plait_comm *comm;
  if (!succeeded(plait_comm_create(&config, &comm), "the job cannot start")) return EXIT_FAILURE;
  bool ok = inspect(comm);
  plait_status destroyed = plait_comm_destroy(comm);
  return ok && succeeded(destroyed, "the job did not end cleanly") ? EXIT_SUCCESS : EXIT_FAILURE;
}

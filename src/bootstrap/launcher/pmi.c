/* A client of PMI-1, and an exchange of rank infos through it. The process may share its socket
 * with an MPI library. */
#include "bootstrap/launcher/pmi.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/blocking_dial.h"
#include "os/procfs.h"

enum { LINE_CAPACITY = 1024, MAX_SEARCHED_DESCRIPTORS = 65536, ANNOUNCEMENT = -1 };
#define FINALIZE_TIMEOUT (2 * PLAIT_SECOND)
#define SLURM_INIT_TIMEOUT (5 * PLAIT_SECOND)

/* The launcher has one session with a process, which cannot be opened again once it is
 * finished, and ends the job if a process leaves without finishing it. So it lasts until exit. */
static struct {
  pthread_mutex_t lock; /* held from open to close */
  pid_t owner;          /* 0 before the first use */
  int32_t socket;
  ino_t identity;     /* of the socket, which MPI_Finalize closes */
  bool dialled;       /* plait has opened the socket itself */
  int32_t rank, size; /* as the server in PMI_PORT gave them */
  bool broken;        /* an answer is outstanding */
  unsigned rounds;
  char kvs_name[257];
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
  plait_exchange exchange;
  plait_deadline deadline;
  bool on_port;
  char line[LINE_CAPACITY]; /* the last answer */
} pmi_exchange;

/* Copies the value of name=value. False if the line has none, or it does not fit. */
static bool find_field(const char *line, const char *name, char *value, size_t capacity) {
  size_t name_length = strlen(name);
  for (size_t length; *line; line += length + (line[length] != '\0')) {
    length = strcspn(line, " \n");
    if (length <= name_length || strncmp(line, name, name_length) != 0 || line[name_length] != '=')
      continue;
    length -= name_length + 1;
    if (length >= capacity) return false;
    memcpy(value, line + name_length + 1, length);
    value[length] = '\0';
    return true;
  }
  return false;
}

/* Adds at least one line to the answer. */
static plait_status read_lines(pmi_exchange *self) {
  size_t used = strlen(self->line);
  do {
    size_t size = sizeof self->line - 1 - used;
    if (!size) return plait_fail(PLAIT_ERR_SYSTEM, "its answer is too long");
    plait_status status =
        plait_deadline_receive_some(&self->deadline, session.socket, self->line + used, &size);
    if (status != PLAIT_OK) return status;
    used += size;
  } while (self->line[used - 1] != '\n');
  self->line[used] = '\0';
  return PLAIT_OK;
}

PLAIT_PRINTF(2, 3) static plait_status request(pmi_exchange *self, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(self->line, sizeof self->line, format, arguments);
  va_end(arguments);
  plait_status status =
      plait_deadline_send(&self->deadline, session.socket, self->line, strlen(self->line));
  *self->line = '\0';
  if (status == PLAIT_OK) status = read_lines(self);
  session.broken = status != PLAIT_OK;
  char code[16];
  if (status == PLAIT_OK && find_field(self->line, "rc", code, sizeof code) &&
      strcmp(code, "0") != 0)
    status = plait_fail(PLAIT_ERR_SYSTEM, "it answered %.*s", (int)strcspn(self->line, "\n"),
                        self->line);
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(status,
                      "start-up timed out (PLAIT_TIMEOUT): not every rank came, and the "
                      "launcher's PMI does not say which");
  return plait_fail(status, "the launcher's PMI (%s) failed: %s",
                    self->on_port ? "PMI_PORT" : "PMI_FD", plait_last_error());
}

/* Collective. `slot` is the rank, or ANNOUNCEMENT, and `info` is NULL on a rank that puts nothing.
 */
static plait_status publish(pmi_exchange *self, unsigned round, int32_t slot,
                            const plait_rank_info *info) {
  plait_status status = PLAIT_OK;
  if (info) {
    char digits[2 * sizeof *info + 1];
    plait_hex_encode(info, sizeof *info, digits);
    status = request(self, "cmd=put kvsname=%s key=plait-%u-%d value=%s\n", session.kvs_name, round,
                     slot, digits);
  }
  return status == PLAIT_OK ? request(self, "cmd=barrier_in\n") : status;
}

static plait_status fetch(pmi_exchange *self, unsigned round, int32_t slot, plait_rank_info *info) {
  plait_status status =
      request(self, "cmd=get kvsname=%s key=plait-%u-%d\n", session.kvs_name, round, slot);
  if (status != PLAIT_OK) return status;
  char digits[2 * sizeof *info + 1];
  size_t size = find_field(self->line, "value", digits, sizeof digits) ? strlen(digits) / 2 : 0;
  if (!size || !plait_hex_decode(digits, info, size)) size = 0;
  if (!plait_rank_info_parse(info, size, info)) info->rank = -1;
  return PLAIT_OK;
}

static plait_status fetch_all(pmi_exchange *self, unsigned round, int32_t size,
                              plait_rank_info *all) {
  plait_status status = PLAIT_OK;
  for (int32_t rank = 0; rank < size && status == PLAIT_OK; rank++)
    status = fetch(self, round, rank, &all[rank]);
  return status;
}

/* If rank 0 finds anything wrong it announces no address, and each rank then sees it for itself. */
static plait_status try_hand_over(pmi_exchange *self, unsigned round, const plait_rank_info *mine,
                                  plait_rank_info *all) {
  plait_exchange *exchange = &self->exchange;
  plait_rank_info announced;
  plait_status status = mine->rank == 0 ? fetch_all(self, round, mine->size, all) : PLAIT_OK;
  if (status != PLAIT_OK) return status;
  if (mine->rank == 0 &&
      (plait_rank_info_check_all(mine, all, self->deadline.settings->secret) != PLAIT_OK ||
       !exchange->hand_over(exchange->hand_over_user, all, &announced)))
    announced = (plait_rank_info){0};
  status = publish(self, round, ANNOUNCEMENT, mine->rank == 0 ? &announced : NULL);
  if (status == PLAIT_OK) status = fetch(self, round, ANNOUNCEMENT, &all[0]);
  exchange->handed_over = status == PLAIT_OK && all[0].version != 0;
  return status;
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  pmi_exchange *self = PLAIT_CONTAINER(exchange, pmi_exchange, exchange);
  const plait_settings *settings = self->deadline.settings;
  self->deadline = plait_deadline_start(settings, settings->timeout);
  unsigned round = session.rounds++;
  plait_status status = publish(self, round, mine->rank, mine);
  if (status == PLAIT_OK && exchange->hand_over) status = try_hand_over(self, round, mine, all);
  if (status != PLAIT_OK || exchange->handed_over) return status;
  return fetch_all(self, round, mine->size, all);
}

static ino_t socket_identity(int socket) {
  struct stat facts;
  return fstat(socket, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

/* The server never speaks unasked, so a socket that is readable has been closed. */
static bool is_open(int socket) {
  return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 0) <= 0;
}

static bool has_socket(void) {
  return session.owner == getpid() && socket_identity(session.socket) == session.identity;
}

static bool is_usable(void) { return has_socket() && !session.broken && is_open(session.socket); }

/* A destructor, since those run after the exit handlers, among which MPI_Finalize may be. */
__attribute__((destructor)) static void finalize_session(void) {
  if (!session.owner || pthread_mutex_trylock(&session.lock) != 0) return;
  plait_settings settings = {0};
  pmi_exchange last = {.deadline = plait_deadline_start(&settings, FINALIZE_TIMEOUT)};
  if (is_usable()) (void)request(&last, "cmd=finalize\n");
  pthread_mutex_unlock(&session.lock);
}

static void use_socket(int socket, bool dialled) {
  if (session.dialled && has_socket()) plait_close(session.socket);
  session.owner = getpid();
  session.socket = socket;
  session.identity = socket_identity(socket);
  session.dialled = dialled;
}

static plait_status read_kvs_name(pmi_exchange *self) {
  plait_status status = request(self, "cmd=get_my_kvsname\n");
  if (status == PLAIT_OK &&
      !find_field(self->line, "kvsname", session.kvs_name, sizeof session.kvs_name))
    status = plait_fail(PLAIT_ERR_SYSTEM, "the launcher's PMI answered %.200s", self->line);
  return status;
}

static plait_status request_init(pmi_exchange *self) {
  return request(self, "cmd=init pmi_version=1 pmi_subversion=1\n");
}

/* ---- A socket in PMI_FD ---- */

/* Slurm ignores every init but a task's first, and so whoever sends the second waits for ever. An
 * MPI library has no other way to start, but plait has. */
static plait_status init_under_slurm(pmi_exchange *self) {
  bool has_mpi;
  if (!plait_os_has_library("libmpi", &has_mpi) && plait_is_shortage(errno))
    return plait_fail_system(errno, "cannot tell whether the program uses MPI");
  if (has_mpi) return plait_fail(PLAIT_ERR_UNSUPPORTED, "Slurm's PMI is left to the MPI library");
  plait_deadline whole = self->deadline;
  self->deadline = plait_deadline_start(whole.settings, SLURM_INIT_TIMEOUT);
  plait_status status = request_init(self);
  self->deadline = whole;
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "Slurm's PMI (PMI_FD) already has a client");
  return status;
}

static plait_status start_session_on_descriptor(pmi_exchange *self) {
  const char *text = plait_variable("PMI_FD");
  if (!text) return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher gave no PMI_FD");
  int32_t socket;
  plait_status status = plait_parse_integer("PMI_FD", text, 0, INT32_MAX, &socket);
  if (status != PLAIT_OK) return status;
  if (!socket_identity(socket))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "the socket in PMI_FD is not open in this process");
  use_socket(socket, false);
  /* MPI_LOCALNRANKS comes from MPICH's mpiexec, which may run inside Slurm's step. */
  bool is_slurm = plait_variable("PMI_JOBID") && plait_variable("SLURM_STEP_ID") &&
                  !plait_variable("MPI_LOCALNRANKS");
  status = is_slurm ? init_under_slurm(self) : request_init(self);
  session.broken = status != PLAIT_OK;
  if (status == PLAIT_ERR_PEER_LOST)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "the launcher has closed PMI_FD, as it does once an earlier program of this "
                      "rank has ended, or MPI_Finalize was called");
  return status == PLAIT_OK ? read_kvs_name(self) : status;
}

/* ---- A server at PMI_PORT ---- */

static bool leads_to(int socket, const plait_endpoint *server) {
  struct sockaddr_storage name;
  plait_address peer;
  return getpeername(socket, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
         plait_address_from_socket((struct sockaddr *)&name, &peer) && peer.port == server->port &&
         plait_endpoint_has_address(server, &peer);
}

/* MPICH's mpiexec serves only the newest connection of a rank, and ends the job if an older one is
 * used. So once an MPI library has connected, plait shares its socket. It gives -1 if none has. */
static int find_socket_of_mpi(const plait_endpoint *server) {
  long limit = PLAIT_MIN(sysconf(_SC_OPEN_MAX), MAX_SEARCHED_DESCRIPTORS);
  for (int socket = 0; socket < limit; socket++)
    if (leads_to(socket, server) && is_open(socket) &&
        !(session.dialled && has_socket() && socket == session.socket))
      return socket;
  return -1;
}

static plait_status read_number(const char *line, const char *name, int32_t least, int32_t *value) {
  char text[16] = "";
  (void)find_field(line, name, text, sizeof text);
  return plait_parse_integer("the rank or size from PMI_PORT", text, least, INT32_MAX, value);
}

static plait_status identify(pmi_exchange *self, int32_t id) {
  plait_status status = request(self, "cmd=initack pmiid=%d\n", id);
  while (status == PLAIT_OK && !strstr(self->line, "cmd=set debug=")) status = read_lines(self);
  if (status == PLAIT_OK) status = read_number(self->line, "rank", 0, &session.rank);
  return status == PLAIT_OK ? read_number(self->line, "size", 1, &session.size) : status;
}

/* Programs that run in turn under one launcher share its keys. This skips those that an earlier
 * program of this rank has written. */
static plait_status skip_used_keys(pmi_exchange *self) {
  for (;; session.rounds++) {
    plait_status status = request(self, "cmd=get kvsname=%s key=plait-%u-%d\n", session.kvs_name,
                                  session.rounds, session.rank);
    if (status != PLAIT_OK) return session.broken ? status : PLAIT_OK;
  }
}

static plait_status find_server(plait_endpoint *server, int32_t *id) {
  char *address;
  plait_status status = plait_variable_copy("PMI_PORT", &address);
  if (status != PLAIT_OK) return status;
  if (!address) return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher gave no PMI_PORT");
  *server = (plait_endpoint){.host_setting = "PMI_PORT", .port_setting = "PMI_PORT"};
  if (!plait_endpoint_parse(server, address, strlen(address)) || !server->port)
    status = plait_fail(PLAIT_ERR_UNSUPPORTED, "PMI_PORT is \"%.64s\", and not HOST:PORT", address);
  free(address);
  if (status != PLAIT_OK) return status;
  const char *name = plait_variable("PMI_ID") ? "PMI_ID" : "PMI_RANK";
  if (!plait_variable(name))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher gave no PMI_ID");
  status = plait_parse_integer(name, plait_variable(name), 0, INT32_MAX, id);
  return status == PLAIT_OK ? plait_endpoint_resolve(server) : status;
}

static plait_status dial(const pmi_exchange *self, const plait_endpoint *server, int *socket) {
  plait_dial_options options = {.addresses = server->addresses,
                                .address_count = server->address_count,
                                .retry = PLAIT_RETRY_TIMEOUTS};
  plait_status status = plait_blocking_dial(options, &self->deadline, socket);
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher's PMI at %s (PMI_PORT): %s",
                    plait_endpoint_describe(server).text, plait_last_error());
}

/* Unlike PMI_FD, the port also serves a process whose session has been finished. */
static plait_status refresh_session_on_port(pmi_exchange *self) {
  plait_endpoint server;
  int32_t id;
  plait_status status = find_server(&server, &id);
  if (status != PLAIT_OK) return status;
  int socket = find_socket_of_mpi(&server);
  if (socket < 0 && is_usable()) return PLAIT_OK;
  if (socket >= 0) {
    use_socket(socket, false);
    status = identify(self, id);
  }
  /* MPI_Finalize may return just before the launcher closes that socket. */
  if (socket < 0 || status == PLAIT_ERR_PEER_LOST) {
    status = dial(self, &server, &socket);
    if (status != PLAIT_OK) return status;
    use_socket(socket, true);
    status = identify(self, id);
  }
  if (status == PLAIT_OK) status = request_init(self);
  if (status == PLAIT_OK) status = read_kvs_name(self);
  if (status == PLAIT_OK) status = skip_used_keys(self);
  session.broken = status != PLAIT_OK;
  return status;
}

/* ---- Opening ---- */

static plait_status prepare_session(pmi_exchange *self) {
  bool forked = session.owner && session.owner != getpid();
  if (self->on_port && !session.broken && !forked) return refresh_session_on_port(self);
  if (!session.owner) return start_session_on_descriptor(self);
  if (is_usable()) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_UNSUPPORTED,
                    "the launcher's PMI cannot be used after a failed start-up, after "
                    "MPI_Finalize or in a forked child");
}

static void close_exchange(plait_exchange *exchange) {
  pthread_mutex_unlock(&session.lock);
  free(PLAIT_CONTAINER(exchange, pmi_exchange, exchange));
}

plait_status plait_pmi_exchange_open(const plait_settings *settings, bool on_port,
                                     plait_exchange **exchange) {
  pmi_exchange *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (pmi_exchange){.exchange = {.allgather = allgather, .close = close_exchange},
                         .deadline = plait_deadline_start(settings, settings->timeout),
                         .on_port = on_port};
  pthread_mutex_lock(&session.lock);
  plait_status status = prepare_session(self);
  if (status == PLAIT_OK)
    *exchange = &self->exchange;
  else
    close_exchange(&self->exchange);
  return status;
}

plait_status plait_pmi_get_rank(const plait_settings *settings, int32_t *rank, int32_t *size) {
  plait_exchange *exchange;
  plait_status status = plait_pmi_exchange_open(settings, true, &exchange);
  if (status != PLAIT_OK) return status;
  *rank = session.rank;
  *size = session.size;
  close_exchange(exchange);
  return PLAIT_OK;
}

/* Exchanges rank infos through PMI-1, the lines of text that MPICH's mpiexec and Slurm's pmi2
 * plugin answer on the socket in PMI_FD. The process may share that socket with an MPI library. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/exchange.h"
#include "net/deadline.h"

enum { LINE_CAPACITY = 1024 };
#define FINALIZE_TIMEOUT (2 * PLAIT_SECOND)

/* The launcher has one session with a process, which cannot be opened again once it is
 * finished, and ends the job if a process leaves without finishing it. So it lasts until exit. */
static struct {
  pthread_mutex_t lock; /* held from open to close */
  pid_t owner;          /* 0 before the first use */
  int32_t socket;
  ino_t identity; /* of the socket, which MPI_Finalize closes */
  bool broken;    /* an answer is outstanding */
  unsigned rounds;
  char kvs_name[257];
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
  plait_exchange exchange;
  plait_deadline deadline;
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

static plait_status read_line(pmi_exchange *self) {
  size_t used = 0;
  do {
    size_t size = sizeof self->line - 1 - used;
    if (!size) return plait_fail(PLAIT_ERR_SYSTEM, "its answer is too long");
    plait_status status =
        plait_deadline_receive_some(&self->deadline, session.socket, self->line + used, &size);
    if (status != PLAIT_OK) return status;
    used += size;
  } while (self->line[used - 1] != '\n');
  self->line[used - 1] = '\0';
  return PLAIT_OK;
}

PLAIT_PRINTF(2, 3) static plait_status request(pmi_exchange *self, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(self->line, sizeof self->line, format, arguments);
  va_end(arguments);
  plait_status status =
      plait_deadline_send(&self->deadline, session.socket, self->line, strlen(self->line));
  if (status == PLAIT_OK) status = read_line(self);
  session.broken = status != PLAIT_OK;
  char code[16];
  if (status == PLAIT_OK && find_field(self->line, "rc", code, sizeof code) &&
      strcmp(code, "0") != 0)
    status = plait_fail(PLAIT_ERR_SYSTEM, "it answered %.200s", self->line);
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(status,
                      "start-up timed out (PLAIT_TIMEOUT): not every rank came, and the "
                      "launcher's PMI does not say which");
  return plait_fail(status, "the launcher's PMI (PMI_FD) failed: %s", plait_last_error());
}

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  pmi_exchange *self = PLAIT_CONTAINER(exchange, pmi_exchange, exchange);
  const plait_settings *settings = self->deadline.settings;
  self->deadline = plait_deadline_start(settings, settings->timeout);
  char digits[2 * sizeof *mine + 1];
  plait_hex_encode(mine, sizeof *mine, digits);
  unsigned number = session.rounds++;
  plait_status status = request(self, "cmd=put kvsname=%s key=plait-%u-%d value=%s\n",
                                session.kvs_name, number, mine->rank, digits);
  if (status == PLAIT_OK) status = request(self, "cmd=barrier_in\n");
  for (int32_t rank = 0; rank < mine->size && status == PLAIT_OK; rank++) {
    status = request(self, "cmd=get kvsname=%s key=plait-%u-%d\n", session.kvs_name, number, rank);
    if (status != PLAIT_OK) break;
    size_t size = find_field(self->line, "value", digits, sizeof digits) ? strlen(digits) / 2 : 0;
    if (!plait_hex_decode(digits, &all[rank], size)) size = 0;
    if (!plait_rank_info_parse(&all[rank], size, &all[rank])) all[rank].rank = -1;
  }
  return status;
}

static ino_t socket_identity(int socket) {
  struct stat facts;
  return fstat(socket, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

static bool is_usable(void) {
  return session.owner == getpid() && !session.broken &&
         socket_identity(session.socket) == session.identity;
}

/* A destructor, since those run after the exit handlers, among which MPI_Finalize may be. */
__attribute__((destructor)) static void finalize_session(void) {
  if (!session.owner || pthread_mutex_trylock(&session.lock) != 0) return;
  plait_settings settings = {0};
  pmi_exchange last = {.deadline = plait_deadline_start(&settings, FINALIZE_TIMEOUT)};
  if (is_usable()) (void)request(&last, "cmd=finalize\n");
  pthread_mutex_unlock(&session.lock);
}

static plait_status start_session(pmi_exchange *self) {
  const char *text = plait_variable("PMI_FD");
  if (!text) return plait_fail(PLAIT_ERR_UNSUPPORTED, "the launcher gave no PMI_FD");
  plait_status status = plait_parse_integer("PMI_FD", text, 0, INT32_MAX, &session.socket);
  if (status != PLAIT_OK) return status;
  session.identity = socket_identity(session.socket);
  if (!session.identity)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "the socket in PMI_FD is not open in this process");
  session.owner = getpid();
  status = request(self, "cmd=init pmi_version=1 pmi_subversion=1\n");
  if (status == PLAIT_OK) status = request(self, "cmd=get_my_kvsname\n");
  if (status == PLAIT_OK &&
      !find_field(self->line, "kvsname", session.kvs_name, sizeof session.kvs_name))
    status = plait_fail(PLAIT_ERR_SYSTEM, "the launcher's PMI answered %.200s", self->line);
  return status;
}

static void close_exchange(plait_exchange *exchange) {
  pthread_mutex_unlock(&session.lock);
  free(PLAIT_CONTAINER(exchange, pmi_exchange, exchange));
}

plait_status plait_pmi_exchange_open(const plait_settings *settings, plait_exchange **exchange) {
  pmi_exchange *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("the rendezvous");
  *self = (pmi_exchange){.exchange = {.allgather = allgather, .close = close_exchange},
                         .deadline = plait_deadline_start(settings, settings->timeout)};
  pthread_mutex_lock(&session.lock);
  plait_status status = session.owner ? PLAIT_OK : start_session(self);
  if (status == PLAIT_OK && !is_usable())
    status = plait_fail(PLAIT_ERR_UNSUPPORTED,
                        "the launcher's PMI cannot be used after a failed start-up, after "
                        "MPI_Finalize or in a forked child");
  if (status == PLAIT_OK)
    *exchange = &self->exchange;
  else
    close_exchange(&self->exchange);
  return status;
}

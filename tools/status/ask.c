/* All the selected processes start the same survey, so it does not matter which are stopped. */
#include "ask.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "diagnosis.h"
#include "os/procfs.h"
#include "os/socket.h"
#include "os/tools/processes.h"

/* An answer is lost if a rank on its way back stops or dies, so the survey is repeated. */
#define FIRST_REPEAT (400 * PLAIT_MILLISECOND)
/* A job that keeps making communicators would bring news for ever. */
#define LONGEST_NEWS (PLAIT_LONGEST_SURVEY / 2)

/* ---- Finding ---- */

static void add_socket(void *self, const char *name) { snapshot_add_socket(self, name); }

static bool descends_from(pid_t pid, const pid_t *pids, size_t pid_count) {
  for (; pid > 0; pid = plait_os_get_parent(pid))
    for (size_t i = 0; i < pid_count; i++)
      if (pids[i] == pid) return true;
  return false;
}

void find_processes(snapshot *self, const pid_t *pids, size_t pid_count) {
  if (!plait_os_visit_listeners(add_socket, self))
    err(EXIT_FAILURE, "cannot list this host's sockets");
  for (size_t i = 0; i < self->process_count; i++) {
    process *each = &self->processes[i];
    each->is_selected = pid_count == 0 || descends_from(each->pid, pids, pid_count);
    each->is_stopped = plait_os_get_process_state(each->pid) == PLAIT_OS_STOPPED;
  }
}

/* ---- One process ---- */

static void hang_up(process *self, process_state state) {
  close(self->socket);
  self->socket = -1;
  self->state = state;
}

static void add_word(void *user, const char *word) {
  process *self = user;
  size_t length = strlen(self->command);
  const char *slash = length == 0 ? strrchr(word, '/') : NULL;
  snprintf(self->command + length, sizeof self->command - length, "%s%s", length ? " " : "",
           slash ? slash + 1 : word);
}

/* The kernel completes the connection even if the process is stopped, until its backlog is full. */
static void connect_to(process *self) {
  struct sockaddr_storage address;
  socklen_t length = plait_os_abstract_socket_address(self->socket_name, &address);
  uid_t user;
  self->state = PROCESS_ASKED;
  self->socket = plait_os_socket_create(AF_UNIX);
  if (self->socket < 0) err(EXIT_FAILURE, "cannot make a socket for each process");
  if (connect(self->socket, (struct sockaddr *)&address, length) != 0) {
    hang_up(self, errno == ECONNREFUSED ? PROCESS_GONE : PROCESS_ASKED);
  } else if (!plait_os_socket_peer_user(self->socket, &user) || user != geteuid()) {
    hang_up(self, PROCESS_OF_OTHER_USER);
  } else {
    self->pid = plait_os_socket_peer_process(self->socket);
    self->is_stopped = plait_os_get_process_state(self->pid) == PLAIT_OS_STOPPED;
    plait_os_visit_arguments(self->pid, add_word, self);
    make_text(self->command, sizeof self->command);
  }
}

/* A request that finds no room is left out, and the next survey makes up for it. */
static void request(const process *to, uint32_t kind, uint64_t subject) {
  plait_survey_request bytes = {PLAIT_WIRE_VERSION, kind, subject};
  if (to->socket >= 0) send(to->socket, &bytes, sizeof bytes, MSG_NOSIGNAL);
}

static void ask_for_members(process *from, uint64_t comm) {
  request(from, PLAIT_ASK_FOR_MEMBERS, comm);
}

static void receive(snapshot *self, process *from, plait_time began) {
  while (from->socket >= 0) {
    ssize_t received =
        recv(from->socket, from->input + from->received, sizeof from->input - from->received, 0);
    if (received < 0 && errno == EAGAIN) return;
    from->received += (size_t)PLAIT_MAX(received, 0);
    if (received <= 0)
      hang_up(from, PROCESS_GONE);
    else if (!snapshot_read_records(self, from, plait_now() - began, ask_for_members))
      hang_up(from, PROCESS_OF_OTHER_VERSION);
  }
}

/* ---- All of them ---- */

static bool lacks_members(const comm_view *comm) {
  return comm->ranks[comm->record.size - 1].member.pid == 0;
}

static bool is_complete(const snapshot *self) {
  for (size_t i = 0; i < self->process_count; i++)
    if (self->processes[i].state == PROCESS_ASKED && !self->processes[i].is_stopped) return false;
  for (size_t i = 0; i < self->comm_count; i++) {
    const comm_view *comm = &self->comms[i];
    if (lacks_members(comm)) return false;
    for (int32_t rank = 0; rank < comm->record.size; rank++)
      if (!comm->ranks[rank].has_answer && explain_silence(self, comm, rank) == RANK_SILENT)
        return false;
  }
  return true;
}

static void start_survey(snapshot *self) {
  uint64_t id;
  if (getentropy(&id, sizeof id) != 0) err(EXIT_FAILURE, "cannot get random bytes");
  for (size_t i = 0; i < self->comm_count; i++) self->comms[i].member_requests = 0;
  for (size_t i = 0; i < self->process_count; i++)
    if (!self->processes[i].is_stopped) request(&self->processes[i], PLAIT_ASK_FOR_SURVEY, id);
}

/* It looks at least once, however late it is. True if that told something new. */
static bool receive_until(snapshot *self, plait_time began, plait_time deadline) {
  struct pollfd *polled = resize(NULL, self->process_count, sizeof *polled);
  for (size_t i = 0; i < self->process_count; i++)
    polled[i] = (struct pollfd){.fd = self->processes[i].socket, .events = POLLIN};
  uint64_t left = (uint64_t)PLAIT_MAX(deadline - plait_now(), 0), known = self->facts;
  poll(polled, self->process_count, (int)plait_divide_up(left, PLAIT_MILLISECOND));
  for (size_t i = 0; i < self->process_count; i++)
    if (polled[i].revents) receive(self, &self->processes[i], began);
  free(polled);
  return self->facts != known;
}

/* The timeout counts from the last news, since an overloaded host is slow to run its ranks and this
 * tool alike. */
static void collect(snapshot *self, plait_time timeout) {
  plait_time began = plait_now(), span = FIRST_REPEAT;
  start_survey(self);
  plait_time last_news = plait_now(), repeat = last_news + span;
  while (!is_complete(self) && last_news - began < LONGEST_NEWS) {
    if (receive_until(self, began, PLAIT_MIN(last_news + timeout, repeat))) {
      last_news = plait_now();
      repeat = last_news + span;
    } else if (plait_now() >= last_news + timeout) {
      return;
    } else if (plait_now() >= repeat) {
      start_survey(self);
      span *= 2;
      repeat = plait_now() + span;
    }
  }
}

/* If only stopped processes are selected, the other ranks of their jobs must speak for them. */
static void connect_to_all(snapshot *self) {
  bool some_are_selected = false, one_runs = false;
  for (process *each = self->processes; each < self->processes + self->process_count; each++) {
    if (!each->is_selected) continue;
    connect_to(each);
    some_are_selected |= each->state == PROCESS_ASKED;
    one_runs |= each->state == PROCESS_ASKED && !each->is_stopped;
  }
  for (size_t i = 0; some_are_selected && !one_runs && i < self->process_count; i++)
    if (!self->processes[i].is_selected) connect_to(&self->processes[i]);
}

void ask_processes(snapshot *self, plait_time timeout) {
  if (self->process_count == 0) return;
  connect_to_all(self);
  collect(self, timeout);
  for (process *each = self->processes; each < self->processes + self->process_count; each++) {
    if (each->socket >= 0) hang_up(each, each->state);
    if (each->state != PROCESS_LISTED)
      each->is_stopped |= plait_os_get_process_state(each->pid) != PLAIT_OS_RUNS;
  }
}

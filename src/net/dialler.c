/* Reaches a rank. Each of its addresses is a route; routes start one after another and race, and
 * the first on which the right rank answers is the only one to go on.
 *
 * Whether a route is dead is left to the kernel, which keeps time while this process is stopped. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "net/connection_manager_parts.h"
#include "socket/options.h"

enum {
  STAGGER_MILLISECONDS = 100,
  LONGEST_PAUSE_MILLISECONDS = 100,
  /* Something that closes this many connections without a word is not a member. */
  MAX_SILENT_CLOSES = 10,
};

typedef enum { WAITING, CONNECTING, CONNECTED, ABANDONED, FAILED } route_state;

typedef struct {
  struct plait_dial *dial;
  int address; /* its index in the member's list */
  route_state state;
  plait_line *line;
  uint64_t due; /* while waiting */
  int retries, silent_closes;
  plait_status status;
  char reason[160];
} route;

typedef struct plait_dial {
  LIST_ENTRY(plait_dial) dials;
  plait_connection_manager *manager;
  int32_t peer;
  plait_connection_id id;
  int passed_descriptor;
  bool local;
  plait_time patience; /* with a host that does not answer */
  uv_timer_t timer;
  int route_count;
  route routes[];
} dial;

static void on_timer(uv_timer_t *timer);

static const plait_peer_entry *member_of(const dial *call) {
  return &call->manager->peers->entries[call->peer];
}

static void hang_up(route *way, route_state state) {
  if (way->line) plait_line_close(way->line);
  way->line = NULL;
  way->state = state;
}

static void free_dial(uv_handle_t *timer) { free(PLAIT_CONTAINER(timer, dial, timer)); }

/* The memory lasts until the loop turns. */
static void end_dial(dial *call) {
  for (int i = 0; i < call->route_count; i++) hang_up(&call->routes[i], ABANDONED);
  plait_close(call->passed_descriptor);
  LIST_REMOVE(call, dials);
  uv_close((uv_handle_t *)&call->timer, free_dial);
}

static void report_failure(dial *call) {
  const plait_peer_entry *member = member_of(call);
  plait_status status = PLAIT_ERR_PEER_LOST;
  plait_error_set("cannot reach rank %d (%s, pid %d)%s", call->peer, member->hostname, member->pid,
                  call->route_count ? "" : ": it has no TCP address");
  const char *separator = ": tried";
  for (int i = 0; i < call->route_count; i++) {
    const route *way = &call->routes[i];
    if (way->state != FAILED) continue;
    plait_address_text address = plait_address_describe(&member->addresses[way->address]);
    plait_error_set("%s%s %s (%s)", plait_last_error(), separator,
                    call->local ? "its Unix socket" : address.text, way->reason);
    separator = ",";
    if (status == PLAIT_ERR_PEER_LOST) status = way->status;
  }
  if (status == PLAIT_ERR_PEER_LOST && !call->local && !call->manager->working[call->peer])
    plait_error_set("%s; if it is running, check firewalls, PLAIT_INTERFACE and PLAIT_PORTS",
                    plait_last_error());
  plait_error_text message = plait_error_keep();
  const plait_connection_manager_callbacks *callbacks = &call->manager->callbacks;
  end_dial(call);
  callbacks->unreachable(callbacks->user, call->peer, call->id, status, message.text);
}

/* Sets the timer for the next route that is due, or reports that none is left. */
static void schedule(dial *call) {
  uint64_t due = UINT64_MAX, now = uv_now(call->manager->loop);
  bool running = false;
  for (int i = 0; i < call->route_count; i++) {
    if (call->routes[i].state == WAITING) due = PLAIT_MIN(due, call->routes[i].due);
    running |= call->routes[i].line != NULL;
  }
  if (due != UINT64_MAX)
    uv_timer_start(&call->timer, on_timer, due > now ? due - now : 0, 0);
  else if (running)
    uv_timer_stop(&call->timer);
  else
    report_failure(call);
}

static bool is_proven(const route *way) {
  return way->dial->manager->working[way->dial->peer] == way->address + 1;
}

static void abandon_others(const route *kept) {
  for (int i = 0; i < kept->dial->route_count; i++) {
    route *way = &kept->dial->routes[i];
    if (way != kept && way->state != FAILED) hang_up(way, ABANDONED);
  }
}

/* A refusal most likely means that the rank is dead, but on an untried address it may come from
 * another host or a firewall. */
static void heed_refusal(const route *refused) {
  dial *call = refused->dial;
  if (is_proven(refused)) abandon_others(refused);
  call->patience = PLAIT_SHORTEST_DIAL;
  for (int i = 0; i < call->route_count; i++)
    if (call->routes[i].state == CONNECTING)
      (void)plait_socket_limit_wait(call->routes[i].line->handshake.stream.descriptor,
                                    call->patience);
}

/* The reason is the last error. */
static void fail_route(route *way, plait_status status, int code) {
  (void)snprintf(way->reason, sizeof way->reason, "%s", plait_last_error());
  way->status = status;
  hang_up(way, FAILED);
  if (code == ECONNREFUSED) heed_refusal(way);
  for (route *next = way + 1; next < way->dial->routes + way->dial->route_count; next++) {
    if (next->state != WAITING) continue;
    next->due = 0;
    break;
  }
}

static void retry_route(route *way) {
  hang_up(way, WAITING);
  uint64_t pause = UINT64_C(1) << way->retries;
  if (pause < LONGEST_PAUSE_MILLISECONDS) way->retries++;
  way->due = uv_now(way->dial->manager->loop) + PLAIT_MIN(pause, LONGEST_PAUSE_MILLISECONDS);
}

/* What leads to one rank leads to the others of its host. */
static void remember(const route *way) {
  if (way->dial->local || is_proven(way)) return;
  plait_connection_manager *manager = way->dial->manager;
  const plait_peer_entry *reached = member_of(way->dial);
  const uint8_t *ip = reached->addresses[way->address].ip;
  for (int32_t rank = 0; rank < manager->peers->size; rank++) {
    const plait_peer_entry *member = &manager->peers->entries[rank];
    if (member->host == reached->host && way->address < member->address_count &&
        memcmp(member->addresses[way->address].ip, ip, sizeof member->addresses->ip) == 0)
      manager->working[rank] = (uint8_t)(way->address + 1);
  }
}

static void note_connected(route *way) {
  if (way->state == CONNECTED) return;
  way->state = CONNECTED;
  if (is_proven(way)) abandon_others(way);
  if (!way->dial->local && way->dial->patience != PLAIT_SILENCE_LIMIT)
    (void)plait_socket_limit_wait(way->line->handshake.stream.descriptor, PLAIT_SILENCE_LIMIT);
}

static void succeed(route *way) {
  dial *call = way->dial;
  plait_line *line = way->line;
  int passed_descriptor = call->passed_descriptor;
  way->line = NULL;
  call->passed_descriptor = -1;
  end_dial(call);
  plait_line_hand_over(call->manager, line, passed_descriptor);
}

static void on_route_ready(uv_poll_t *poll, int status, int events);

/* False once the dial is over. */
static bool advance(route *way) {
  plait_handshake *handshake = &way->line->handshake;
  plait_handshake_result result = plait_handshake_step(handshake);
  if (result == PLAIT_HANDSHAKE_ANSWERED) {
    abandon_others(way);
    remember(way);
    way->silent_closes = 0;
    result = plait_handshake_step(handshake);
  }
  if (result == PLAIT_HANDSHAKE_DONE) {
    succeed(way);
    return false;
  }
  if (result == PLAIT_HANDSHAKE_READ) note_connected(way);
  if (result == PLAIT_HANDSHAKE_READ || result == PLAIT_HANDSHAKE_WRITE)
    plait_line_await(way->line, result, on_route_ready);
  else if (result == PLAIT_HANDSHAKE_FAILED)
    fail_route(way, handshake->status, handshake->code);
  else if (result == PLAIT_HANDSHAKE_CLOSED && ++way->silent_closes == MAX_SILENT_CLOSES)
    fail_route(way, PLAIT_ERR_PEER_LOST, 0);
  else
    retry_route(way);
  return true;
}

static void on_route_ready(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  route *way = poll->data;
  if (advance(way)) schedule(way->dial);
}

/* Gives a socket that is connected or connecting, or -1 and errno. */
static int start_connecting(const route *way) {
  const dial *call = way->dial;
  struct sockaddr_storage address;
  socklen_t size =
      call->local ? plait_name_to_socket(member_of(call)->socket_name, &address)
                  : plait_address_to_socket(&member_of(call)->addresses[way->address], &address);
  int descriptor = plait_socket(address.ss_family);
  if (descriptor < 0) return -1;
  if ((call->local || plait_socket_limit_wait(descriptor, call->patience)) &&
      (connect(descriptor, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS))
    return descriptor;
  plait_close(descriptor);
  return -1;
}

/* Strangers must not be able to fail a dial by using up the descriptors, nor may the dial's own
 * other routes. Either will let go of them before long. */
static bool descriptors_may_come(const dial *call) {
  bool may = plait_connection_manager_evict(call->manager) || call->manager->arrival_count > 0;
  for (int i = 0; i < call->route_count; i++) may |= call->routes[i].line != NULL;
  return may;
}

static void handle_connect_error(route *way, int code) {
  /* EAGAIN is a Unix listener's full backlog. */
  if (code == EAGAIN || (plait_out_of_descriptors(code) && descriptors_may_come(way->dial))) {
    retry_route(way);
    return;
  }
  char words[128];
  plait_error_set("%s%s", strerror_r(code, words, sizeof words),
                  code == EMFILE ? " in this process: raise ulimit -n" : "");
  fail_route(way, plait_is_shortage(code) ? PLAIT_ERR_SYSTEM : PLAIT_ERR_PEER_LOST, code);
}

/* False once the dial is over. */
static bool start_route(route *way) {
  dial *call = way->dial;
  int descriptor = start_connecting(way);
  if (descriptor < 0) {
    handle_connect_error(way, errno);
    return true;
  }
  way->line = plait_line_open(call->manager, descriptor, call->local, way);
  if (!way->line) {
    fail_route(way, PLAIT_ERR_SYSTEM, 0);
    return true;
  }
  plait_party self = plait_connection_manager_party(call->manager, call->id);
  plait_handshake_dial(&way->line->handshake, &call->manager->credentials, descriptor, call->local,
                       &self, call->peer, call->passed_descriptor);
  way->state = CONNECTING;
  return advance(way);
}

static void on_timer(uv_timer_t *timer) {
  dial *call = PLAIT_CONTAINER(timer, dial, timer);
  for (int i = 0; i < call->route_count; i++) {
    route *way = &call->routes[i];
    if (way->state == WAITING && way->due <= uv_now(timer->loop) && !start_route(way)) return;
  }
  schedule(call);
}

plait_status plait_connection_manager_dial(plait_connection_manager *manager, int32_t peer,
                                           plait_connection_id id, int passed_descriptor) {
  bool local = plait_connection_manager_is_local(manager, peer);
  int count = local ? 1 : manager->peers->entries[peer].address_count;
  dial *call = calloc(1, sizeof *call + (size_t)count * sizeof(route));
  if (!call) {
    plait_close(passed_descriptor);
    return plait_fail_memory("a connection");
  }
  call->manager = manager;
  call->peer = peer;
  call->id = id;
  call->passed_descriptor = passed_descriptor;
  call->local = local;
  call->patience = plait_socket_dial_patience(manager->settings->timeout);
  call->route_count = count;
  int first = PLAIT_MAX(manager->working[peer] - 1, 0);
  uv_update_time(manager->loop);
  for (int i = 0; i < count; i++)
    call->routes[i] = (route){.dial = call,
                              .address = (first + i) % count,
                              .due = uv_now(manager->loop) + (uint64_t)i * STAGGER_MILLISECONDS};
  LIST_INSERT_HEAD(&manager->dials, call, dials);
  uv_timer_init(manager->loop, &call->timer);
  uv_timer_start(&call->timer, on_timer, 0, 0);
  return PLAIT_OK;
}

void plait_connection_manager_cancel(plait_connection_manager *manager, uint64_t comm) {
  for (dial *call = LIST_FIRST(&manager->dials), *next; call; call = next) {
    next = LIST_NEXT(call, dials);
    if (call->id.comm == comm) end_dial(call);
  }
}

void plait_connection_manager_drop_dials(plait_connection_manager *manager) {
  while (!LIST_EMPTY(&manager->dials)) end_dial(LIST_FIRST(&manager->dials));
}

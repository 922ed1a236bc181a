/* Carries out the steps of bootstrap/join/decisions.h. The grown communicator has a context of its
 * own, which starts up as a fresh job's does. Its exchange is the old communicator, with rank 0
 * standing in for the newcomers. */
#include "comm/grow.h"

#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/running_time.h"
#include "bootstrap/join/decisions.h"
#include "comm/lifecycle.h"
#include "comm/own_calls.h"
#include "comm/shrink.h"
#include "comm/split.h"
#include "net/deadline.h"

enum { GROW_DETAIL = 0x67726f77 };

/* The longest that rank 0 keeps the members waiting for an answer of a newcomer or a store. */
#define LONGEST_WAIT_FOR_ANSWER (5 * PLAIT_SECOND)
/* How long newcomers that are waiting already get to find a new listener. */
#define TIME_TO_FIND_LISTENER (5 * PLAIT_JOIN_RETRY_INTERVAL)

typedef struct {
  plait_comm *comm;
  plait_own_calls calls;
  plait_growth growth;
  plait_time began, timeout;
  plait_grow_verdict verdict; /* the last */

  /* Of an attempt. */
  plait_comm *ballot, *grown;
  plait_rank_info *all;   /* of a round, and then room for its verdict */
  plait_rank_info report; /* this member's */
  plait_status failure;   /* to prepare */
  int32_t socket_count;   /* on rank 0 */
  int sockets[PLAIT_MOST_NEWCOMERS];
} grow_call;

static int32_t grown_size(const grow_call *call) {
  return call->growth.members + call->growth.newcomers;
}

/* ---- Rank 0 and the newcomers. One that is lost has the socket -1. ---- */

/* The other members must not time out meanwhile. */
static plait_time wait_for_answer(const grow_call *call) {
  return PLAIT_MIN(call->timeout / 4, LONGEST_WAIT_FOR_ANSWER);
}

static plait_deadline start_deadline(const grow_call *call) {
  static const plait_settings uninterrupted;
  return plait_deadline_start(&uninterrupted, wait_for_answer(call));
}

static void drop_newcomer(int *socket) {
  plait_close(*socket);
  *socket = -1;
}

static void send_to_newcomer(int *socket, const plait_deadline *deadline, const void *bytes,
                             size_t size) {
  if (*socket >= 0 && plait_deadline_send(deadline, *socket, bytes, size) != PLAIT_OK)
    drop_newcomer(socket);
}

static void send_to_newcomers(grow_call *call, const void *bytes, size_t size) {
  plait_deadline deadline = start_deadline(call);
  for (int32_t i = 0; i < call->socket_count; i++)
    send_to_newcomer(&call->sockets[i], &deadline, bytes, size);
}

static void invite_newcomers(grow_call *call) {
  plait_deadline deadline = start_deadline(call);
  for (int32_t i = 0; i < call->socket_count; i++) {
    plait_invitation invitation = {.rank = call->growth.members + i, .size = grown_size(call)};
    send_to_newcomer(&call->sockets[i], &deadline, &invitation, sizeof invitation);
  }
}

/* One loss ends the attempt, so the rest are not waited for. */
static void receive_from_newcomers(grow_call *call, plait_rank_info *infos) {
  plait_deadline deadline = start_deadline(call);
  memset(infos, 0, (size_t)call->socket_count * sizeof *infos);
  for (int32_t i = 0; i < call->socket_count && call->sockets[i] >= 0; i++) {
    plait_rank_info info;
    if (plait_deadline_receive(&deadline, call->sockets[i], &info, sizeof info) != PLAIT_OK) return;
    infos[i] = info;
  }
}

static plait_grow_verdict look_for_newcomers(grow_call *call) {
  plait_context *context = call->comm->context;
  bool is_new;
  plait_status status = plait_admission_listen(context->admission, &context->settings,
                                               wait_for_answer(call), &is_new);
  plait_time now = plait_running_time();
  if (is_new) call->growth.earliest = now + TIME_TO_FIND_LISTENER;
  call->socket_count = plait_admission_take(context->admission, call->sockets,
                                            plait_growth_room(&call->growth, now));
  return plait_growth_answer(&call->growth, status, call->socket_count, now);
}

/* ---- The steps ---- */

static void hear(grow_call *call, plait_status broadcast) {
  if (broadcast == PLAIT_OK)
    plait_growth_hear(&call->growth, &call->verdict);
  else
    plait_growth_fail(&call->growth);
}

static void ask(grow_call *call) {
  plait_comm *comm = call->comm;
  if (comm->rank == 0 && !plait_comm_next_collective_fails(comm))
    call->verdict = look_for_newcomers(call);
  hear(call, plait_own_broadcast(call->calls, &call->verdict, sizeof call->verdict));
  if (comm->rank == 0 && call->growth.step == PLAIT_GROW_ASK) plait_comm_pause(comm, call->began);
}

static void split(grow_call *call) {
  plait_comm *comm = call->comm;
  call->all = malloc((size_t)grown_size(call) * sizeof *call->all + sizeof call->verdict);
  if (!call->all)
    plait_control_fail(&comm->control, PLAIT_ERR_NO_MEMORY, "%s is out of memory for the newcomers",
                       plait_control_own_name(&comm->control).text);
  if (!call->all || plait_comm_make_group(comm, 0, comm->rank, call->calls.own_timeout,
                                          &call->ballot) != PLAIT_OK) {
    plait_growth_fail(&call->growth);
    return;
  }
  /* The vote will fail it, which is nothing to log. */
  plait_mutex_lock(&call->ballot->control.lock);
  call->ballot->logged_failure = true;
  plait_mutex_unlock(&call->ballot->control.lock);
  invite_newcomers(call);
  plait_growth_finish(&call->growth, PLAIT_GROW_SPLIT);
}

static void run_round(grow_call *call) {
  plait_comm *comm = call->comm;
  plait_rank_info *all = call->all, *newcomers = all + comm->size, *end = all + grown_size(call);
  all[comm->rank] = call->report;
  plait_status status = plait_own_allgather(call->calls, all, sizeof *all);
  if (status == PLAIT_OK && comm->rank == 0) {
    receive_from_newcomers(call, newcomers);
    call->verdict = plait_growth_judge(&call->growth, all, comm->context->settings.secret);
    memcpy(end, &call->verdict, sizeof call->verdict);
  }
  size_t size = (size_t)call->growth.newcomers * sizeof *all + sizeof call->verdict;
  if (status == PLAIT_OK) status = plait_own_broadcast(call->calls, newcomers, size);
  if (status == PLAIT_OK) memcpy(&call->verdict, end, sizeof call->verdict);
  hear(call, status);
}

/* A plait_settings.allgather. */
static plait_status allgather(void *user, const void *mine, void *all, size_t bytes_each) {
  grow_call *call = user;
  call->report = *(const plait_rank_info *)mine;
  run_round(call);
  if (call->growth.step != PLAIT_GROW_PREPARE) return PLAIT_ERR_PEER_LOST;
  size_t size = (size_t)grown_size(call) * bytes_each;
  memcpy(all, call->all, size);
  send_to_newcomers(call, all, size);
  return PLAIT_OK;
}

static void prepare(grow_call *call, plait_error_text *own_error) {
  plait_comm *comm = call->comm;
  const plait_peer_entry *self = &comm->context->peers.entries[comm->context->peers.rank];
  call->report = (plait_rank_info){.rank = comm->rank, .pid = self->pid};
  memcpy(call->report.hostname, self->hostname, sizeof self->hostname);
  plait_settings settings = comm->context->settings;
  settings.rank = comm->rank;
  settings.size = grown_size(call);
  settings.timeout = plait_control_timeout(&comm->control);
  settings.allgather = allgather;
  settings.allgather_user = call;
  plait_status status = plait_comm_open_grown(&settings, comm->context, &call->grown);
  if (call->growth.step == PLAIT_GROW_PREPARE) call->report.failure = status;
  call->failure = call->report.failure;
  *own_error = plait_error_keep();
  plait_growth_finish(&call->growth, PLAIT_GROW_PREPARE);
}

static void end_attempt(grow_call *call) {
  while (call->socket_count > 0) drop_newcomer(&call->sockets[--call->socket_count]);
  plait_comm_discard(call->ballot);
  plait_comm_discard(call->grown);
  free(call->all);
  call->ballot = call->grown = NULL;
  call->all = NULL;
}

static void discard(grow_call *call) {
  if (call->comm->rank == 0)
    plait_log(call->comm->context->settings.log, PLAIT_LOG_INFO, "a newcomer was lost: %s",
              call->verdict.reply.message);
  end_attempt(call);
  plait_growth_finish(&call->growth, PLAIT_GROW_DISCARD);
}

/* What ended the vote has most likely failed the communicator, but that news may come later. */
static plait_status fail_communicator(plait_comm *comm) {
  plait_control *control = &comm->control;
  plait_time began = plait_running_time();
  while (plait_sticky_error_status(&control->error) == PLAIT_OK &&
         plait_running_time() - began < PLAIT_GRACE_PERIOD)
    plait_comm_pause(comm, began);
  plait_control_fail(control, PLAIT_ERR_PEER_LOST,
                     "%s did not hear from every rank in plait_comm_grow",
                     plait_control_own_name(control).text);
  return plait_sticky_error_report(&control->error);
}

/* ---- The call ---- */

plait_status plait_comm_make_grown(plait_comm *comm, plait_time wait, plait_time own_timeout,
                                   plait_comm **grown) {
  plait_time now = plait_running_time();
  grow_call call = {.comm = comm,
                    .calls = {comm, GROW_DETAIL, own_timeout},
                    .growth = {.members = comm->size, .deadline = now + wait},
                    .began = now,
                    .timeout = plait_control_timeout_of(&comm->control, own_timeout)};
  plait_error_text own_error;
  /* It may have been rank 0 of another group. */
  if (comm->rank != 0) plait_admission_stop(comm->context->admission);
  while (!plait_growth_has_ended(&call.growth)) {
    switch (call.growth.step) {
      case PLAIT_GROW_ASK:
        ask(&call);
        break;
      case PLAIT_GROW_SPLIT:
        split(&call);
        break;
      case PLAIT_GROW_PREPARE:
        prepare(&call, &own_error);
        break;
      case PLAIT_GROW_REPORT:
        run_round(&call);
        break;
      case PLAIT_GROW_VOTE:
        plait_growth_count_votes(&call.growth,
                                 plait_comm_count_survivors(call.ballot, call.timeout));
        break;
      default:
        discard(&call);
    }
  }
  if (call.growth.step == PLAIT_GROW_COMMITTED) {
    send_to_newcomers(&call, &(uint8_t){1}, 1);
    *grown = call.grown;
    call.grown = NULL;
    /* What goes wrong now is the new communicator's failure, so that all meet in its shrink. */
    (void)plait_comm_await_neighbours(*grown, call.timeout);
  }
  end_attempt(&call);
  if (call.growth.step == PLAIT_GROW_FAILED) return fail_communicator(comm);
  if (call.growth.step != PLAIT_GROW_REFUSED) return PLAIT_OK;
  plait_status status = call.failure != PLAIT_OK ? plait_fail(call.failure, "%s", own_error.text)
                                                 : plait_bootstrap_reply_parse(&call.verdict.reply);
  return plait_fail(status, "the job cannot grow: %s", plait_last_error());
}

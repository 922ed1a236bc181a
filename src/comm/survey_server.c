/* Turns requests into surveys, and communicators and answers into records. */
#include "comm/survey_server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/running_time.h"
#include "comm/activity.h"
#include "comm/survey_protocol.h"
#include "net/local_server.h"
#include "net/loop_poller.h"

_Static_assert(sizeof(plait_survey_request) == PLAIT_LOCAL_REQUEST_BYTES, "one size of request");

/* The `data` of the control thread's loop points to it. */
typedef struct {
  plait_local_server local;
  plait_loop_poller poller;
  plait_context *contexts; /* the newest first */
} survey_server;

static survey_server *server_of(const plait_context *context) {
  return plait_control_thread_loop(context->control_thread)->data;
}

/* ---- Surveys ---- */

static void describe(void *user, plait_survey_answer *answer) {
  plait_comm *comm = user;
  plait_context *own = comm->context;
  plait_activity_describe(own->leave_surveys ? server_of(own)->contexts : own, comm, answer);
}

/* An answer is as good for one client as for another. */
static void deliver(void *user, const plait_survey_answer *answer) {
  const plait_comm *comm = user;
  plait_local_server *local = &server_of(comm->context)->local;
  plait_record_header header = {PLAIT_RECORD_ANSWER, sizeof *answer, plait_comm_key(comm)};
  plait_local_server_write_to_all(local, &header, sizeof header);
  plait_local_server_write_to_all(local, answer, sizeof *answer);
}

const plait_survey_hooks plait_survey_server_hooks = {describe, deliver};

/* ---- Requests ---- */

static void write_record(plait_local_client *client, uint32_t kind, const plait_comm *comm,
                         const void *payload, uint32_t size) {
  plait_record_header header = {kind, size, comm ? plait_comm_key(comm) : 0};
  plait_local_server_write(client, &header, sizeof header);
  if (size > 0) plait_local_server_write(client, payload, size);
}

static void start_survey(plait_local_client *client, plait_comm *comm, uint32_t age, uint64_t id) {
  uint32_t flags = plait_control_peer(&comm->control, comm->rank).report.flags;
  plait_comm_record record = {comm->rank, comm->size, age, !!(flags & PLAIT_REPORT_DECIDED)};
  write_record(client, PLAIT_RECORD_COMM, comm, &record, sizeof record);
  plait_survey_start(&comm->survey, id, plait_running_time());
}

static uint64_t flags_of(plait_peer_state peer) {
  uint64_t flags = peer.state & PLAIT_PEER_BLAMED ? PLAIT_MEMBER_BLAMED : 0;
  if (!plait_peer_is_absent(&peer)) return flags;
  return flags | (plait_peer_is_leaving(&peer) ? PLAIT_MEMBER_LEFT : PLAIT_MEMBER_LOST);
}

static void write_members(plait_local_client *client, plait_comm *comm) {
  const plait_sticky_error *error = &comm->control.error;
  if (plait_sticky_error_status(error) != PLAIT_OK)
    write_record(client, PLAIT_RECORD_ERROR, comm, plait_sticky_error_message(error),
                 PLAIT_ERROR_CAPACITY);
  for (int32_t rank = 0; rank < comm->size; rank++) {
    const plait_peer_entry *entry = &comm->context->peers.entries[comm->members[rank]];
    plait_member_record record = {.host = entry->host,
                                  .rank = rank,
                                  .pid = entry->pid,
                                  .flags = flags_of(plait_control_peer(&comm->control, rank))};
    memcpy(record.hostname, entry->hostname, sizeof record.hostname);
    write_record(client, PLAIT_RECORD_MEMBER, comm, &record, sizeof record);
  }
}

static void serve(plait_local_server *local, plait_local_client *client, const void *bytes) {
  plait_survey_request request;
  memcpy(&request, bytes, sizeof request);
  if (request.version != PLAIT_WIRE_VERSION) {
    write_record(client, PLAIT_RECORD_OTHER_VERSION, NULL, NULL, 0);
    return;
  }
  uint32_t age = 0;
  for (const plait_context *context = PLAIT_CONTAINER(local, survey_server, local)->contexts;
       context; context = context->next_surveyed) {
    for (plait_comm *comm = context->comms; comm; comm = comm->next) {
      if (request.kind == PLAIT_ASK_FOR_SURVEY) start_survey(client, comm, age++, request.subject);
      if (request.kind == PLAIT_ASK_FOR_MEMBERS && request.subject == plait_comm_key(comm))
        write_members(client, comm);
    }
  }
  if (request.kind == PLAIT_ASK_FOR_SURVEY)
    write_record(client, PLAIT_RECORD_END_OF_LIST, NULL, NULL, 0);
}

/* ---- Opening and closing ---- */

static void close_server(uv_loop_t *loop) {
  survey_server *server = loop->data;
  plait_local_server_close(&server->local);
  free(server);
  loop->data = NULL;
}

/* The name is random, so that no other user can take it first. */
static plait_status open_server(uv_loop_t *loop) {
  uint64_t random;
  if (getentropy(&random, sizeof random) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  char name[64];
  (void)snprintf(name, sizeof name, PLAIT_SURVEY_SOCKET_PREFIX "%d-%016" PRIx64, getpid(), random);
  survey_server *server = loop->data = calloc(1, sizeof *server);
  if (!server) return plait_fail_memory("the socket for plait-status");
  plait_loop_poller_init(&server->poller, loop);
  server->local.poller = &server->poller.poller;
  server->local.longest_connection = PLAIT_LONGEST_SURVEY;
  server->local.serve = serve;
  if (plait_local_server_open(&server->local, name)) return PLAIT_OK;
  plait_status status = plait_fail_system(errno, "cannot listen on a Unix socket");
  close_server(loop);
  return status;
}

static void remove_context(plait_context *context) {
  survey_server *server = server_of(context);
  plait_context **place = &server->contexts;
  while (*place != context) place = &(*place)->next_surveyed;
  *place = context->next_surveyed;
  if (!server->contexts) close_server(plait_control_thread_loop(context->control_thread));
}

plait_status plait_survey_server_add(plait_context *context) {
  uv_loop_t *loop = plait_control_thread_loop(context->control_thread);
  plait_status status = loop->data ? PLAIT_OK : open_server(loop);
  survey_server *server = loop->data;
  if (!server) return status;
  context->next_surveyed = server->contexts;
  context->leave_surveys = remove_context;
  server->contexts = context;
  return PLAIT_OK;
}

/* Looks for a job until it answers, and follows its rank 0 from one process to the next. */
#include "bootstrap/join/newcomer.h"

#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"

/* A rank 0 that was stopped or cut off may have a successor. So a newcomer looks in the store again
 * after a dial of this length, and at this interval while it waits. */
#define LONGEST_DIAL (3 * PLAIT_SECOND)
#define LOOKUP_INTERVAL (250 * PLAIT_MILLISECOND)

plait_status plait_newcomer_open(plait_newcomer *self, const plait_settings *settings) {
  *self = (plait_newcomer){
      .deadline = plait_deadline_start(settings, settings->timeout),
      .credentials = {.secret = settings->secret},
      .request = {.pid = getpid(), .transport = (uint8_t)settings->transport, .tls = settings->tls},
      .socket = -1};
  if (getentropy(&self->request, offsetof(plait_join_request, pid)) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  return plait_join_place_open(&self->place, settings);
}

void plait_newcomer_close(plait_newcomer *self) {
  plait_error_text cause = plait_error_keep();
  plait_close(self->socket);
  plait_join_place_remove_request(&self->place, &self->request);
  plait_join_place_close(&self->place);
  plait_credentials_free(&self->credentials);
  plait_error_set("%s", cause.text);
}

/* ---- Waiting. PLAIT_ERR_PEER_LOST says to try again. ---- */

static plait_status dial_once(plait_newcomer *self, const plait_rank_info *announced,
                              const char *socket_name) {
  plait_dial_options options = {.socket_name = socket_name,
                                .addresses = announced->addresses,
                                .address_count = announced->address_count,
                                .stagger = 100 * PLAIT_MILLISECOND,
                                .retry = PLAIT_RETRY_TIMEOUTS,
                                .credentials = &self->credentials};
  memcpy(options.self.job, announced->nonce, sizeof options.self.job);
  memcpy(options.self.payload, &self->request, sizeof self->request);
  plait_time span = PLAIT_MIN(plait_deadline_remaining(&self->deadline), LONGEST_DIAL);
  /* No dial is so short that it would end before it has learnt the cause. */
  plait_deadline deadline =
      plait_deadline_start(self->deadline.settings, PLAIT_MAX(span, LOOKUP_INTERVAL));
  plait_status status = plait_blocking_dial(options, &deadline, &self->socket);
  /* A job without a secret does not listen on its port, so whoever answers there is not the job. */
  if (status == PLAIT_OK && !socket_name && !self->deadline.settings->secret &&
      !plait_join_place_is_store(&self->place))
    return plait_fail(PLAIT_ERR_AUTH, "joining through %s needs a PLAIT_SECRET",
                      plait_endpoint_describe(&self->place.url.endpoint).text);
  if (status != PLAIT_ERR_TIMEOUT && status != PLAIT_ERR_SYSTEM && status != PLAIT_ERR_PEER_LOST)
    return status;
  if (plait_join_place_is_store(&self->place))
    return plait_fail(PLAIT_ERR_PEER_LOST, "the store names %s: %s",
                      plait_rank_info_describe(announced).text, plait_last_error());
  return plait_fail(PLAIT_ERR_PEER_LOST, "no job at %s has called plait_comm_grow%s: %s",
                    plait_endpoint_describe(&self->place.url.endpoint).text,
                    socket_name ? "" : " with a PLAIT_SECRET", plait_last_error());
}

/* The Unix socket refuses another user, whom the network may let in. */
static plait_status dial(plait_newcomer *self, const plait_rank_info *announced) {
  if (!*announced->socket_name) return dial_once(self, announced, NULL);
  plait_status local = dial_once(self, announced, announced->socket_name);
  if (local != PLAIT_ERR_AUTH || !announced->address_count) return local;
  plait_error_text refusal = plait_error_keep();
  plait_status status = dial_once(self, announced, NULL);
  return status == PLAIT_ERR_PEER_LOST ? plait_fail(local, "%s", refusal.text) : status;
}

static plait_status await_answer(plait_newcomer *self, const plait_rank_info *announced) {
  for (;;) {
    struct pollfd watched = {.fd = self->socket, .events = POLLIN};
    plait_status status =
        plait_deadline_poll(&self->deadline, &watched, 1, plait_now() + LOOKUP_INTERVAL);
    if (status == PLAIT_ERR_TIMEOUT)
      return plait_fail(PLAIT_ERR_PEER_LOST,
                        "it has reached the job, which has not called plait_comm_grow since");
    if (status != PLAIT_OK || watched.revents) return status;
    plait_rank_info latest;
    if (plait_join_place_find(&self->place, &latest) == PLAIT_OK &&
        !plait_rank_info_same_process(&latest, announced))
      return plait_fail(PLAIT_ERR_PEER_LOST, "the job has a new rank 0");
  }
}

/* Once the job has answered, each message may take the timeout. */
static plait_status receive(const plait_newcomer *self, void *bytes, size_t size) {
  const plait_settings *settings = self->deadline.settings;
  plait_deadline deadline = plait_deadline_start(settings, settings->timeout);
  plait_status status = plait_deadline_receive(&deadline, self->socket, bytes, size);
  if (status == PLAIT_OK) return status;
  return plait_fail(status, "the job's rank 0 did not go on with the admission: %s",
                    plait_last_error());
}

static plait_status try_once(plait_newcomer *self, plait_invitation *invitation) {
  plait_close(self->socket);
  self->socket = -1;
  plait_rank_info announced;
  plait_status status = plait_join_place_find(&self->place, &announced);
  if (status == PLAIT_OK && !self->has_written_request)
    status = plait_join_place_write_request(&self->place, &self->request);
  if (status != PLAIT_OK) return status;
  status = dial(self, &announced);
  /* Rank 0 removes a request that it has read. */
  self->has_written_request = status != PLAIT_OK;
  if (status == PLAIT_OK) status = await_answer(self, &announced);
  if (status == PLAIT_OK) status = receive(self, invitation, sizeof *invitation);
  return status == PLAIT_OK ? plait_invitation_check(invitation) : status;
}

plait_status plait_newcomer_await_invitation(plait_newcomer *self, plait_invitation *invitation) {
  plait_status status;
  while ((status = try_once(self, invitation)) == PLAIT_ERR_PEER_LOST) {
    plait_error_text cause = plait_error_keep();
    status = plait_deadline_poll(&self->deadline, NULL, 0, plait_now() + PLAIT_JOIN_RETRY_INTERVAL);
    if (status != PLAIT_ERR_ABORTED && plait_deadline_remaining(&self->deadline) <= 0)
      return plait_fail(PLAIT_ERR_TIMEOUT,
                        "nobody admitted this process within %g s (PLAIT_TIMEOUT): %s",
                        plait_time_to_seconds(self->deadline.settings->timeout), cause.text);
    if (status != PLAIT_OK) break;
  }
  return status == PLAIT_OK ? status
                            : plait_fail(status, "cannot join the job: %s", plait_last_error());
}

/* ---- Being admitted ---- */

static plait_status exchange(plait_newcomer *self, void *answer, size_t size) {
  const plait_settings *settings = self->deadline.settings;
  plait_deadline deadline = plait_deadline_start(settings, settings->timeout);
  plait_status status =
      plait_deadline_send(&deadline, self->socket, &self->info, sizeof self->info);
  return status == PLAIT_OK ? receive(self, answer, size) : status;
}

plait_status plait_newcomer_allgather(void *user, const void *mine, void *all, size_t bytes_each) {
  plait_newcomer *self = user;
  self->info = *(const plait_rank_info *)mine;
  return exchange(self, all, (size_t)self->info.size * bytes_each);
}

plait_status plait_newcomer_await_commit(plait_newcomer *self) {
  return exchange(self, &(uint8_t){0}, 1);
}

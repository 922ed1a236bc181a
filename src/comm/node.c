/* The life of a node and of its thread. */
#include "comm/node.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "comm/routing.h"
#include "reduce/reducer.h"

static void on_wake(uv_async_t *handle) {
  plait_node *node = handle->data;
  pthread_mutex_lock(&node->lock);
  plait_job *job = node->jobs;
  node->jobs = NULL;
  pthread_mutex_unlock(&node->lock);
  for (plait_job *next; job; job = next) {
    next = job->next;
    job->run(node, job);
  }
}

/* Waking under the lock keeps the job that stops the loop from closing the handle meanwhile. */
void plait_node_post(plait_node *node, plait_job *job) {
  job->next = NULL;
  pthread_mutex_lock(&node->lock);
  *(node->jobs ? &node->last_job->next : &node->jobs) = job;
  node->last_job = job;
  uv_async_send(&node->wake);
  pthread_mutex_unlock(&node->lock);
}

typedef struct {
  plait_job job;
  plait_status (*function)(void *argument);
  void *argument;
  bool done;
  plait_status status;
  plait_error_text error;
} remote_call;

static void run_call(plait_node *node, plait_job *job) {
  remote_call *call = PLAIT_CONTAINER(job, remote_call, job);
  call->status = call->function(call->argument);
  if (call->status != PLAIT_OK) call->error = plait_error_keep();
  pthread_mutex_lock(&node->lock);
  call->done = true;
  pthread_cond_broadcast(&node->answered);
  pthread_mutex_unlock(&node->lock);
}

plait_status plait_node_call(plait_node *node, plait_status (*function)(void *argument),
                             void *argument) {
  if (!node->has_thread) return function(argument);
  remote_call call = {.job.run = run_call, .function = function, .argument = argument};
  plait_node_post(node, &call.job);
  pthread_mutex_lock(&node->lock);
  while (!call.done) pthread_cond_wait(&node->answered, &node->lock);
  pthread_mutex_unlock(&node->lock);
  return call.status == PLAIT_OK ? PLAIT_OK : plait_fail(call.status, "%s", call.error.text);
}

static plait_status find_ranks(plait_node *node, const plait_guest *guest) {
  plait_settings *settings = &node->settings;
  if (!guest && settings->transport == PLAIT_TRANSPORT_MPI)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "PLAIT_TRANSPORT is mpi, which needs a communicator made from an MPI one: "
                      "call plait_comm_create_from_mpi of libplait_mpi, or choose auto or tcp");
  if (!guest) return plait_roster_gather(settings, &node->roster);
  if ((settings->rank >= 0 && settings->rank != guest->rank) ||
      (settings->size >= 0 && settings->size != guest->size))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "plait_config.rank and .size are %d and %d, but this is rank %d of %d in the "
                      "MPI communicator: leave them unset",
                      settings->rank, settings->size, guest->rank, guest->size);
  settings->rank = guest->rank;
  settings->size = guest->size;
  settings->allgather = guest->allgather;
  settings->allgather_user = guest->user;
  plait_status status = plait_roster_gather(settings, &node->roster);
  node->roster.launcher = "mpi";
  return status;
}

/* libuv aborts if its first loop finds no descriptors for a pipe, so they are tried beforehand.
 * Gives 0 or an errno. */
static int init_loop(uv_loop_t *loop) {
  int tried[6], count = 0;
  while (count < (int)PLAIT_LENGTH(tried) && (tried[count] = eventfd(0, EFD_CLOEXEC)) >= 0) count++;
  int code = count < (int)PLAIT_LENGTH(tried) ? errno : 0;
  while (count > 0) plait_close(tried[--count]);
  if (code == 0) code = -uv_loop_init(loop);
  /* Some versions leave this one open. It is 0 in a loop that never got so far. */
  if (code != 0 && uv_backend_fd(loop) > 0) plait_close(uv_backend_fd(loop));
  return code;
}

static plait_status open_loop(plait_node *node, const plait_guest *guest) {
  int code = init_loop(&node->loop);
  node->has_loop = code == 0;
  if (code == 0) code = -uv_async_init(&node->loop, &node->wake, on_wake);
  if (code != 0) return plait_fail_system(code, "cannot make an event loop");
  node->has_wake = true;
  node->wake.data = node;
  return plait_routing_open(node, guest);
}

static bool ranks_outnumber_cores(const plait_roster *roster) {
  int32_t local_ranks = 0;
  for (int32_t rank = 0; rank < roster->size; rank++)
    local_ranks += roster->members[rank].host == roster->members[roster->rank].host;
  return local_ranks > sysconf(_SC_NPROCESSORS_ONLN);
}

plait_status plait_node_create(const plait_config *config, const plait_guest *guest,
                               plait_node **made) {
  plait_node *node = plait_watch_forks() ? malloc(sizeof *node) : NULL;
  if (!node) return plait_fail_memory("a communicator");
  plait_reserve_standard_streams();
  *node = (plait_node){.generation = plait_fork_generation(),
                       .references = 1,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .answered = PTHREAD_COND_INITIALIZER};
  plait_status status = plait_settings_read(config, &node->settings);
  if (status == PLAIT_OK) {
    status = find_ranks(node, guest);
    if (status != PLAIT_OK) plait_settings_free(&node->settings);
  }
  if (status != PLAIT_OK) {
    free(node);
    return status;
  }
  node->isa = plait_isa_choose(node->settings.isa);
  node->ranks_share_cores = ranks_outnumber_cores(&node->roster);
  node->regions = plait_regions_create();
  status = node->regions ? open_loop(node, guest) : plait_fail_memory("a communicator");
  if (status == PLAIT_OK && node->settings.trace)
    status = plait_trace_open(node->settings.trace, node->roster.rank, &node->trace);
  if (status == PLAIT_OK)
    *made = node;
  else
    plait_node_release(node);
  return status;
}

static void *run_loop(void *node) {
  pthread_setname_np(pthread_self(), "plait");
  uv_run(&((plait_node *)node)->loop, UV_RUN_DEFAULT);
  return NULL;
}

plait_status plait_node_start(plait_node *node) {
  /* Signals are for the program's own threads. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int code = pthread_create(&node->thread, NULL, run_loop, node);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  node->has_thread = code == 0;
  return code == 0 ? PLAIT_OK : plait_fail_system(code, "cannot start the background thread");
}

static plait_status close_handles(void *argument) {
  plait_node *node = argument;
  if (node->wires) plait_wires_stop(node->wires);
  if (node->switchboard) plait_switchboard_close(node->switchboard);
  if (node->carrier) node->carrier->stop(node->carrier);
  if (node->has_wake) uv_close((uv_handle_t *)&node->wake, NULL);
  return PLAIT_OK;
}

void plait_node_release(plait_node *node) {
  if (--node->references > 0) return;
  plait_node_call(node, close_handles, node);
  if (node->has_thread)
    pthread_join(node->thread, NULL);
  else if (node->has_loop)
    uv_run(&node->loop, UV_RUN_DEFAULT);
  if (node->has_loop) uv_loop_close(&node->loop);
  if (node->carrier) node->carrier->free(node->carrier);
  for (int32_t rank = 0; node->address_texts && rank < node->roster.size; rank++)
    free(node->address_texts[rank]);
  free(node->address_texts);
  /* The listeners go first, so that a peer that hears the goodbye is refused if it dials again. */
  plait_roster_free(&node->roster);
  plait_wires_close(node->wires);
  plait_trace_close(node->trace);
  plait_regions_release(node->regions);
  plait_settings_free(&node->settings);
  free(node);
}

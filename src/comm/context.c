/* The life of a node and of its thread. */
#include "comm/context.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/bootstrap.h"
#include "comm/dispatch.h"
#include "reduce/reducer.h"

static void on_wake(uv_async_t *handle) {
  plait_context *context = handle->data;
  pthread_mutex_lock(&context->lock);
  plait_job *job = context->jobs;
  context->jobs = NULL;
  pthread_mutex_unlock(&context->lock);
  for (plait_job *next; job; job = next) {
    next = job->next;
    job->run(context, job);
  }
}

/* Waking under the lock keeps the job that stops the loop from closing the handle meanwhile. */
void plait_context_post(plait_context *context, plait_job *job) {
  job->next = NULL;
  pthread_mutex_lock(&context->lock);
  *(context->jobs ? &context->last_job->next : &context->jobs) = job;
  context->last_job = job;
  uv_async_send(&context->wake);
  pthread_mutex_unlock(&context->lock);
}

typedef struct {
  plait_job job;
  plait_status (*function)(void *argument);
  void *argument;
  bool done;
  plait_status status;
  plait_error_text error;
} remote_call;

static void run_call(plait_context *context, plait_job *job) {
  remote_call *call = PLAIT_CONTAINER(job, remote_call, job);
  call->status = call->function(call->argument);
  if (call->status != PLAIT_OK) call->error = plait_error_keep();
  pthread_mutex_lock(&context->lock);
  call->done = true;
  pthread_cond_broadcast(&context->answered);
  pthread_mutex_unlock(&context->lock);
}

plait_status plait_context_call(plait_context *context, plait_status (*function)(void *argument),
                                void *argument) {
  if (!context->has_thread) return function(argument);
  remote_call call = {.job.run = run_call, .function = function, .argument = argument};
  plait_context_post(context, &call.job);
  pthread_mutex_lock(&context->lock);
  while (!call.done) pthread_cond_wait(&context->answered, &context->lock);
  pthread_mutex_unlock(&context->lock);
  return call.status == PLAIT_OK ? PLAIT_OK : plait_fail(call.status, "%s", call.error.text);
}

static plait_status find_ranks(plait_context *context, const plait_plugin *plugin) {
  plait_settings *settings = &context->settings;
  if (!plugin && settings->transport == PLAIT_TRANSPORT_MPI)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "PLAIT_TRANSPORT is mpi, which needs a communicator made from an MPI one: "
                      "call plait_comm_create_from_mpi of libplait_mpi, or choose auto or tcp");
  if (!plugin) return plait_bootstrap(settings, &context->peers);
  if ((settings->rank >= 0 && settings->rank != plugin->rank) ||
      (settings->size >= 0 && settings->size != plugin->size))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "plait_config.rank and .size are %d and %d, but this is rank %d of %d in the "
                      "MPI communicator: leave them unset",
                      settings->rank, settings->size, plugin->rank, plugin->size);
  settings->rank = plugin->rank;
  settings->size = plugin->size;
  settings->allgather = plugin->allgather;
  settings->allgather_user = plugin->user;
  plait_status status = plait_bootstrap(settings, &context->peers);
  context->peers.launcher = "mpi";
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

static plait_status open_loop(plait_context *context, const plait_plugin *plugin) {
  int code = init_loop(&context->loop);
  context->has_loop = code == 0;
  if (code == 0) code = -uv_async_init(&context->loop, &context->wake, on_wake);
  if (code != 0) return plait_fail_system(code, "cannot make an event loop");
  context->has_wake = true;
  context->wake.data = context;
  return plait_dispatch_open(context, plugin);
}

static bool ranks_outnumber_cores(const plait_peer_table *peers) {
  int32_t local_ranks = 0;
  for (int32_t rank = 0; rank < peers->size; rank++)
    local_ranks += peers->entries[rank].host == peers->entries[peers->rank].host;
  return local_ranks > sysconf(_SC_NPROCESSORS_ONLN);
}

plait_status plait_context_create(const plait_config *config, const plait_plugin *plugin,
                                  plait_context **made) {
  plait_context *context = plait_watch_forks() ? malloc(sizeof *context) : NULL;
  if (!context) return plait_fail_memory("a communicator");
  plait_reserve_standard_streams();
  *context = (plait_context){.generation = plait_fork_generation(),
                             .references = 1,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .answered = PTHREAD_COND_INITIALIZER};
  plait_status status = plait_settings_read(config, &context->settings);
  if (status == PLAIT_OK) {
    status = find_ranks(context, plugin);
    if (status != PLAIT_OK) plait_settings_free(&context->settings);
  }
  if (status != PLAIT_OK) {
    free(context);
    return status;
  }
  context->isa = plait_isa_choose(context->settings.isa);
  context->ranks_share_cores = ranks_outnumber_cores(&context->peers);
  context->regions = plait_regions_create();
  status = context->regions ? open_loop(context, plugin) : plait_fail_memory("a communicator");
  if (status == PLAIT_OK && context->settings.trace)
    status = plait_trace_open(context->settings.trace, context->peers.rank, &context->trace);
  if (status == PLAIT_OK)
    *made = context;
  else
    plait_context_release(context);
  return status;
}

static void *run_loop(void *context) {
  pthread_setname_np(pthread_self(), "plait");
  uv_run(&((plait_context *)context)->loop, UV_RUN_DEFAULT);
  return NULL;
}

plait_status plait_context_start(plait_context *context) {
  /* Signals are for the program's own threads. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int code = pthread_create(&context->thread, NULL, run_loop, context);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  context->has_thread = code == 0;
  return code == 0 ? PLAIT_OK : plait_fail_system(code, "cannot start the background thread");
}

static plait_status close_handles(void *argument) {
  plait_context *context = argument;
  if (context->control) plait_control_channel_stop(context->control);
  if (context->connections) plait_connection_manager_close(context->connections);
  if (context->net_plugin) context->net_plugin->stop(context->net_plugin);
  if (context->has_wake) uv_close((uv_handle_t *)&context->wake, NULL);
  return PLAIT_OK;
}

void plait_context_release(plait_context *context) {
  if (--context->references > 0) return;
  plait_context_call(context, close_handles, context);
  if (context->has_thread)
    pthread_join(context->thread, NULL);
  else if (context->has_loop)
    uv_run(&context->loop, UV_RUN_DEFAULT);
  if (context->has_loop) uv_loop_close(&context->loop);
  if (context->net_plugin) context->net_plugin->free(context->net_plugin);
  for (int32_t rank = 0; context->address_texts && rank < context->peers.size; rank++)
    free(context->address_texts[rank]);
  free(context->address_texts);
  /* The listeners go first, so that a peer that hears the goodbye is refused if it dials again. */
  plait_peer_table_free(&context->peers);
  plait_control_channel_close(context->control);
  plait_trace_close(context->trace);
  plait_regions_release(context->regions);
  plait_settings_free(&context->settings);
  free(context);
}

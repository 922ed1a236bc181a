/* Creates a context, and takes it apart. */
#include "comm/context.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/bootstrap.h"

static _Atomic plait_time start_up_began;

plait_time plait_start_up_began(void) { return start_up_began; }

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

static int32_t count_ranks_per_core(const plait_peer_table *peers) {
  uint64_t local_ranks = 0;
  for (int32_t rank = 0; rank < peers->size; rank++)
    local_ranks += peers->entries[rank].host == peers->entries[peers->rank].host;
  return (int32_t)plait_divide_up(local_ranks, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
}

plait_status plait_context_read_settings(const plait_config *config, plait_settings *settings) {
  if (!plait_watch_forks()) return plait_fail_memory("a communicator");
  plait_reserve_standard_streams();
  return plait_settings_read(config, settings);
}

plait_status plait_context_create(const plait_settings *settings, const plait_plugin *plugin,
                                  const plait_context *predecessor, plait_context **made) {
  plait_context *context = malloc(sizeof *context);
  if (!context) return plait_fail_memory("a communicator");
  *context = (plait_context){.generation = plait_fork_generation(),
                             .references = 1,
                             .address_texts_lock = PLAIT_MUTEX_INITIALIZER};
  plait_status status = plait_settings_copy(settings, &context->settings);
  if (status == PLAIT_OK) {
    start_up_began = plait_now();
    status = find_ranks(context, plugin);
    start_up_began = 0;
  }
  if (status != PLAIT_OK) {
    plait_settings_free(&context->settings);
    free(context);
    return status;
  }
  if (predecessor) context->peers.launcher = predecessor->peers.launcher;
  context->isa = plait_isa_choose(context->settings.isa);
  context->ranks_per_core = count_ranks_per_core(&context->peers);
  context->regions =
      predecessor ? plait_regions_retain(predecessor->regions) : plait_regions_create();
  context->admission =
      predecessor ? plait_admission_retain(predecessor->admission) : plait_admission_create();
  status = context->regions && context->admission ? PLAIT_OK : plait_fail_memory("a communicator");
  if (status == PLAIT_OK)
    status = plait_control_thread_acquire(context->settings.transport == PLAIT_TRANSPORT_MPI,
                                          &context->control_thread);
  if (status == PLAIT_OK && context->settings.trace)
    status = plait_trace_open(context->settings.trace, context->peers.rank, &context->trace);
  if (status == PLAIT_OK)
    *made = context;
  else
    plait_context_release(context);
  return status;
}

static void close_handles(void *argument) {
  plait_context *context = argument;
  if (context->leave_surveys) context->leave_surveys(context);
  if (context->control_channel) plait_control_channel_stop(context->control_channel);
  if (context->rail_finder) plait_rail_finder_close(context->rail_finder);
  if (context->connections) plait_connection_manager_close(context->connections);
  if (context->net_plugin) context->net_plugin->stop(context->net_plugin);
}

void plait_context_release(plait_context *context) {
  if (--context->references > 0) return;
  PLAIT_ASSERT(!context->comms);
  plait_control_channel_say_goodbye(context->control_channel);
  plait_control_thread_release(context->control_thread, close_handles, context);
  if (context->net_plugin) context->net_plugin->free(context->net_plugin);
  for (int32_t rank = 0; context->address_texts && rank < context->peers.size; rank++)
    free(context->address_texts[rank]);
  free(context->address_texts);
  /* The listeners go first, so that a peer whose connection ends is refused if it dials again. */
  plait_peer_table_free(&context->peers);
  plait_control_channel_close(context->control_channel);
  plait_admission_release(context->admission);
  plait_trace_close(context->trace);
  plait_regions_release(context->regions);
  plait_settings_free(&context->settings);
  free(context);
}

/* Creates an arena's segment, and passes it on. */
#include "comm/arena_setup.h"

#include "base/descriptor.h"
#include "base/log.h"
#include "shm/shm_arena.h"

static const plait_topology *topology_of(const plait_comm *comm) {
  return &comm->executor.planner.topology;
}

static int32_t count_members(const plait_comm *comm) {
  return plait_topology_ranks_on(topology_of(comm), topology_of(comm)->host_of[comm->rank]);
}

static void fail(plait_comm *comm, plait_status status) {
  plait_control_fail(&comm->control, status,
                     "%s cannot share memory with the ranks of its host: %s",
                     plait_control_own_name(&comm->control).text, plait_last_error());
}

/* Passes the segment to the child that is `distance` members after this one, if there is one. */
static void pass_on(plait_comm *comm, int segment, int32_t distance) {
  const plait_topology *topology = topology_of(comm);
  int32_t child = plait_topology_member(topology, comm->rank) + distance;
  if (child >= count_members(comm)) {
    plait_close(segment);
    plait_log(comm->context->settings.log, PLAIT_LOG_DEBUG, "rank %d has an arena of %d ranks",
              comm->rank, count_members(comm));
    comm->links.arena_is_open = true;
  } else {
    int32_t rank = plait_topology_rank_on(topology, topology->host_of[comm->rank], child);
    comm->links.arena_child = rank;
    plait_status status = plait_connection_manager_dial(
        comm->context->connections, comm->members[rank],
        (plait_connection_id){.comm = comm->id, .kind = PLAIT_CONNECTION_ARENA}, segment);
    if (status != PLAIT_OK) fail(comm, status);
  }
  plait_work_queue_wake(comm->executor.queue);
}

static void open_and_pass_on(plait_comm *comm, int segment) {
  int32_t member = plait_topology_member(topology_of(comm), comm->rank);
  plait_status status =
      plait_shm_arena_open(segment, count_members(comm), member, &comm->links.arena);
  if (status == PLAIT_OK) {
    pass_on(comm, segment, member > 0 ? 2 << plait_floor_log2(member) : 1);
    return;
  }
  plait_close(segment);
  fail(comm, status);
}

static void run_create(plait_task *task) {
  plait_comm *comm = PLAIT_CONTAINER(task, plait_comm, arena_task);
  if (!comm->accepts_links) return;
  int segment = -1;
  plait_status status = plait_shm_arena_prepare(count_members(comm), &segment);
  if (status == PLAIT_OK)
    open_and_pass_on(comm, segment);
  else
    fail(comm, status);
}

/* The communicator outlives the task, since closing it waits for later tasks. */
void plait_arena_setup_create(void *user) {
  plait_comm *comm = user;
  comm->arena_task.run = run_create;
  plait_control_thread_post(comm->context->control_thread, &comm->arena_task);
}

void plait_arena_setup_connected(plait_comm *comm, int32_t rank, bool dialled, int segment) {
  const plait_topology *topology = topology_of(comm);
  if (dialled)
    pass_on(comm, segment, 2 * (topology->position_of[rank] - topology->position_of[comm->rank]));
  else if (rank == comm->links.arena_parent && !comm->links.arena)
    open_and_pass_on(comm, segment);
  else
    plait_close(segment);
}

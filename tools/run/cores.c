/* Walks hwloc's tree of the machine, and deals each object's ranks out to its children.
 * hwloc_distrib would not do: its shares are unequal, and may be single threads of a core. */
#include "cores.h"

#include <err.h>
#include <hwloc.h>
#include <stdbool.h>
#include <stdlib.h>

#include "exit_status.h"

static hwloc_topology_t topology;
static hwloc_obj_t *cores; /* in the tree's order */
static int core_count, share;
static int *first_core; /* of each rank */

static void *checked(void *memory) {
  if (!memory) err(EXIT_CANNOT_START, "cannot divide the cores for --bind");
  return memory;
}

/* It has only the processors that both the cgroup and the affinity mask allow. */
static void load_topology(void) {
  /* If an outer launcher has set HWLOC_XMLFILE, hwloc would otherwise only pretend to bind. */
  static const char this_system[] = "HWLOC_THISSYSTEM";
  bool was_set = getenv(this_system);
  hwloc_bitmap_t allowed = checked(hwloc_bitmap_alloc());
  if (setenv(this_system, "1", 0) || hwloc_topology_init(&topology) ||
      hwloc_topology_load(topology) || hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD))
    err(EXIT_CANNOT_START, "cannot list the cores for --bind");
  if (!hwloc_bitmap_intersects(allowed, hwloc_topology_get_topology_cpuset(topology)))
    errx(EXIT_CANNOT_START,
         "--bind may use none of the cores that hwloc lists: check HWLOC_XMLFILE and "
         "HWLOC_SYNTHETIC");
  if (hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS))
    err(EXIT_CANNOT_START, "cannot list the cores for --bind");
  hwloc_bitmap_free(allowed);
  if (!was_set) unsetenv(this_system);
}

/* A processor that the system assigns to no core counts as one. */
static bool is_core(hwloc_obj_t object) {
  return object->type == HWLOC_OBJ_CORE || object->type == HWLOC_OBJ_PU;
}

/* Writes them to `list`, unless that is NULL, and gives their number. */
static int list_cores(hwloc_obj_t object, hwloc_obj_t *list) {
  if (is_core(object)) {
    if (list) *list = object;
    return 1;
  }
  int count = 0;
  for (unsigned i = 0; i < object->arity; i++)
    count += list_cores(object->children[i], list ? list + count : NULL);
  return count;
}

typedef struct {
  int cores, ranks;
} child_load;

/* Gives each rank in turn to the child that then has the most cores for each of its ranks. False if
 * the ranks' shares do not all fit inside single children. */
static bool deal_ranks(child_load *children, unsigned count, int ranks) {
  for (; ranks > 0; ranks--) {
    child_load *best = children;
    for (child_load *child = children; child < children + count; child++)
      if (child->cores * (best->ranks + 1) > best->cores * (child->ranks + 1)) best = child;
    if (++best->ranks * share > best->cores) return false;
  }
  return true;
}

/* Places `count` ranks in an object whose cores start at `core`. */
static void place_ranks(hwloc_obj_t object, int core, int *ranks, int count) {
  unsigned arity = is_core(object) ? 0 : object->arity;
  child_load *children = checked(calloc(arity + 1, sizeof *children));
  for (unsigned i = 0; i < arity; i++) children[i].cores = list_cores(object->children[i], NULL);
  if (deal_ranks(children, arity, count)) {
    for (unsigned i = 0; i < arity; i++) {
      place_ranks(object->children[i], core, ranks, children[i].ranks);
      core += children[i].cores;
      ranks += children[i].ranks;
    }
  } else {
    int inside = list_cores(object, NULL);
    for (int i = 0; i < count; i++) ranks[i] = core + i * inside / count;
  }
  free(children);
}

void cores_divide(int size) {
  load_topology();
  hwloc_obj_t machine = hwloc_get_root_obj(topology);
  cores = checked(calloc((size_t)hwloc_bitmap_weight(machine->cpuset), sizeof *cores));
  first_core = checked(calloc((size_t)size, sizeof *first_core));
  core_count = list_cores(machine, cores);
  if (!core_count) errx(EXIT_CANNOT_START, "found no cores for --bind");
  share = size < core_count ? core_count / size : 1;
  if (size < core_count)
    place_ranks(machine, 0, first_core, size);
  else
    for (int rank = 0; rank < size; rank++) first_core[rank] = rank % core_count;
}

/* The caller frees it. */
static hwloc_bitmap_t processors_of(int rank) {
  hwloc_bitmap_t processors = checked(hwloc_bitmap_alloc());
  for (int i = 0; i < share; i++)
    if (hwloc_bitmap_or(processors, processors, cores[first_core[rank] + i]->cpuset)) checked(NULL);
  return processors;
}

int cores_bind(int rank) {
  hwloc_bitmap_t processors = processors_of(rank);
  int result = hwloc_set_cpubind(topology, processors, HWLOC_CPUBIND_THREAD);
  hwloc_bitmap_free(processors);
  return result;
}

void cores_show(int rank) {
  hwloc_bitmap_t processors = processors_of(rank);
  char *list;
  if (hwloc_bitmap_list_asprintf(&list, processors) < 0) checked(NULL);
  warnx("rank %d is bound to processors %s", rank, list);
  free(list);
  hwloc_bitmap_free(processors);
}

/* The paths that are known, and the links that wait for some of them to be probed. */
#include "net/rail_finder.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "net/ip.h"
#include "net/loop_poller.h"
#include "net/rail_probe.h"

_Static_assert((int)PLAIT_MAX_ADDRESSES <= (int)PLAIT_MAX_RAILS, "every address can be a rail");

/* A path may have failed because of the one rank that was dialled, so a later link tries again. */
#define FAILURE_MEMORY (10 * PLAIT_SECOND)
/* Between two looks at whether there is room for another dial. */
#define PAUSE (10 * PLAIT_MILLISECOND)

typedef enum { UNTRIED, DIALLING, PROBING, MEASURED, FAILED } path_state;

typedef struct path {
  SLIST_ENTRY(path) list;
  plait_rail_finder *finder;
  uint64_t host;
  plait_address address; /* its port is that of any rank there */
  int interface;         /* of this host, or -1 if it has no route */
  bool is_allowed;       /* the route is from an address that this rank listens on */
  path_state state;
  uint32_t rate; /* in kB/s, once it is measured */
  plait_time failure_time;
} path;

typedef struct waiting_link {
  TAILQ_ENTRY(waiting_link) list;
  int32_t peer;
  plait_connection_id id; /* with the number of the last rail that was dialled */
  int first;              /* the index of the address of rail 0 */
  /* By the index of the peer's address. NULL where there is nothing more to do. */
  path *paths[PLAIT_MAX_ADDRESSES];
} waiting_link;

struct plait_rail_finder {
  plait_loop_poller poller;
  plait_connection_manager *manager;
  const plait_peer_table *peers;
  plait_log_level log;
  plait_watch *timer; /* made for the first link that waits */
  SLIST_HEAD(, path) paths;
  TAILQ_HEAD(, waiting_link) links;
  plait_rail_probe_list probes;
};

static rlim_t descriptor_limit(void) {
  struct rlimit limit = {0};
  (void)getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

bool plait_rail_finder_can_spare(int descriptor) {
  return (rlim_t)descriptor < descriptor_limit() / 4;
}

/* ---- Paths ---- */

static bool listens_on(const plait_peer_table *peers, const plait_address *address) {
  const plait_peer_entry *own = &peers->entries[peers->rank];
  for (int i = 0; i < own->address_count; i++)
    if (plait_ip_equal(&own->addresses[i], address)) return true;
  return false;
}

/* For one of a peer's addresses, or NULL. */
static path *known_path(const plait_rail_finder *finder, int32_t peer, int index) {
  const plait_peer_entry *entry = &finder->peers->entries[peer];
  for (path *one = SLIST_FIRST(&finder->paths); one; one = SLIST_NEXT(one, list))
    if (one->host == entry->host && plait_ip_equal(&one->address, &entry->addresses[index]))
      return one;
  return NULL;
}

int plait_rail_finder_fastest(const plait_rail_finder *finder, int32_t peer) {
  int fastest = -1;
  uint32_t rate = 0;
  for (int i = 0; i < finder->peers->entries[peer].address_count; i++) {
    const path *one = known_path(finder, peer, i);
    if (one && one->state == MEASURED && one->rate / 2 > rate) fastest = i, rate = one->rate;
  }
  return fastest;
}

/* NULL if memory is short. */
static path *find_or_add_path(plait_rail_finder *finder, int32_t peer, int index) {
  const plait_peer_entry *entry = &finder->peers->entries[peer];
  const plait_address *address = &entry->addresses[index];
  path *found = known_path(finder, peer, index);
  if (found) return found;
  found = malloc(sizeof *found);
  if (!found) return NULL;
  plait_address source;
  *found = (path){.finder = finder,
                  .host = entry->host,
                  .address = *address,
                  .interface = plait_address_route(address, &source)};
  found->is_allowed = found->interface >= 0 && listens_on(finder->peers, &source);
  SLIST_INSERT_HEAD(&finder->paths, found, list);
  return found;
}

static void advance_soon(plait_rail_finder *finder) {
  plait_watch_set_time(finder->timer, plait_now());
}

static void fail_path(path *failed) {
  failed->state = FAILED;
  failed->failure_time = plait_now();
}

static void on_probed(void *user, double rate) {
  path *probed = user;
  plait_rail_finder *finder = probed->finder;
  advance_soon(finder);
  if (rate == 0) {
    fail_path(probed);
    return;
  }
  probed->state = MEASURED;
  probed->rate = (uint32_t)PLAIT_MIN(rate / 1e3, UINT32_MAX);
  plait_log(finder->log, PLAIT_LOG_INFO, "rank %d measured %.0f Mbit/s to %s", finder->peers->rank,
            rate * 8e-6, plait_address_describe(&probed->address).text);
}

void plait_rail_finder_connected(plait_rail_finder *finder, const plait_connection *connection) {
  plait_poller *poller = &finder->poller.poller;
  if (!connection->dialled) {
    (void)plait_rail_probe_start(&finder->probes, poller, connection->stream, NULL, NULL);
    return;
  }
  path *reached = known_path(finder, connection->peer, (int)connection->id.rail.number);
  reached->state = PROBING;
  if (!plait_rail_probe_start(&finder->probes, poller, connection->stream, on_probed, reached))
    fail_path(reached);
  advance_soon(finder);
}

void plait_rail_finder_unreachable(plait_rail_finder *finder, int32_t peer, plait_connection_id id,
                                   const char *message) {
  plait_log(finder->log, PLAIT_LOG_INFO, "rank %d does without a rail: %s", finder->peers->rank,
            message);
  if (id.kind == PLAIT_CONNECTION_PROBE) fail_path(known_path(finder, peer, (int)id.rail.number));
  advance_soon(finder);
}

/* ---- Links ---- */

/* False while so many dials are under way that more could use up the descriptors. */
static bool may_dial(plait_rail_finder *finder) {
  if ((rlim_t)plait_connection_manager_dial_count(finder->manager) <= descriptor_limit() / 16)
    return true;
  plait_watch_set_time(finder->timer, plait_now() + PAUSE);
  return false;
}

static plait_status dial(plait_rail_finder *finder, const waiting_link *link,
                         plait_connection_id id, int index) {
  return plait_connection_manager_dial_at(finder->manager, link->peer, id, -1,
                                          (plait_address_choice){index, .is_only = true});
}

static void probe_if_untried(plait_rail_finder *finder, const waiting_link *link, int index) {
  path *chosen = link->paths[index];
  if (chosen->state != UNTRIED || !may_dial(finder)) return;
  plait_connection_id id = {.kind = PLAIT_CONNECTION_PROBE, .rail.number = (uint32_t)index};
  chosen->state = DIALLING;
  if (dial(finder, link, id, index) != PLAIT_OK) fail_path(chosen);
}

static void dial_rail(plait_rail_finder *finder, waiting_link *link, int index) {
  const path *chosen = link->paths[index], *first = link->paths[link->first];
  link->id.rail = (plait_rail_description){link->id.rail.number + 1, chosen->rate, first->rate};
  (void)dial(finder, link, link->id, index);
  for (int i = 0; i < PLAIT_MAX_ADDRESSES; i++)
    if (link->paths[i] && link->paths[i]->interface == chosen->interface) link->paths[i] = NULL;
}

/* Two probes through one interface would halve each other, so its paths take turns. */
static bool is_next_of_its_interface(const waiting_link *link, int index) {
  for (int i = 0; i < index; i++)
    if (link->paths[i] && link->paths[i]->interface == link->paths[index]->interface) return false;
  return true;
}

/* False once there is nothing more to do for the link. Rail 0 is probed only when another path has
 * answered, since its rate serves only for comparison. */
static bool advance_link(plait_rail_finder *finder, waiting_link *link) {
  const path *first = link->paths[link->first];
  bool waits = false;
  for (int i = 0; i < PLAIT_MAX_ADDRESSES; i++) {
    const path *other = link->paths[i];
    if (!other || i == link->first || !is_next_of_its_interface(link, i)) continue;
    probe_if_untried(finder, link, i);
    if (other->state == PROBING || other->state == MEASURED)
      probe_if_untried(finder, link, link->first);
    if (other->state == FAILED)
      link->paths[i] = NULL;
    else if (other->state == MEASURED && first->state == MEASURED && may_dial(finder))
      dial_rail(finder, link, i);
    else
      waits = true;
  }
  return waits && first->state != FAILED;
}

static void remove_link(plait_rail_finder *finder, waiting_link *link) {
  TAILQ_REMOVE(&finder->links, link, list);
  free(link);
}

static void on_timer(void *user) {
  plait_rail_finder *finder = user;
  for (waiting_link *link = TAILQ_FIRST(&finder->links), *next; link; link = next) {
    next = TAILQ_NEXT(link, list);
    if (!advance_link(finder, link)) remove_link(finder, link);
  }
}

/* Fills in the link's paths. False if none of them could be a further rail. */
static bool choose_paths(plait_rail_finder *finder, waiting_link *link, int first_descriptor) {
  const plait_peer_entry *entry = &finder->peers->entries[link->peer];
  plait_address reached = plait_address_of_peer(first_descriptor);
  while (link->first < entry->address_count &&
         !plait_ip_equal(&entry->addresses[link->first], &reached))
    link->first++;
  const path *first =
      link->first < entry->address_count ? find_or_add_path(finder, link->peer, link->first) : NULL;
  /* The link would have started on the fastest path, if that still worked. */
  int fastest = plait_rail_finder_fastest(finder, link->peer), count = 0;
  if (fastest >= 0 && fastest != link->first)
    known_path(finder, link->peer, fastest)->state = UNTRIED;
  for (int i = 0; first && first->interface >= 0 && i < entry->address_count; i++) {
    path *one = find_or_add_path(finder, link->peer, i);
    if (!one || (i != link->first && (!one->is_allowed || one->interface == first->interface)))
      continue;
    if (one->state == FAILED && plait_now() - one->failure_time > FAILURE_MEMORY)
      one->state = UNTRIED;
    link->paths[i] = one;
    count++;
  }
  return count > 1;
}

void plait_rail_finder_add_link(plait_rail_finder *finder, const plait_connection *first) {
  const plait_peer_entry *entries = finder->peers->entries;
  waiting_link link = {.peer = first->peer, .id = first->id};
  if (entries[first->peer].address_count < 2 || entries[finder->peers->rank].address_count < 2 ||
      !plait_rail_finder_can_spare(first->stream.descriptor) ||
      !choose_paths(finder, &link, first->stream.descriptor))
    return;
  if (!finder->timer) finder->timer = plait_watch_timer(&finder->poller.poller, on_timer, finder);
  waiting_link *kept = finder->timer ? malloc(sizeof *kept) : NULL;
  if (!kept) return;
  *kept = link;
  TAILQ_INSERT_TAIL(&finder->links, kept, list);
  advance_soon(finder);
}

void plait_rail_finder_cancel(plait_rail_finder *finder, uint64_t comm) {
  for (waiting_link *link = TAILQ_FIRST(&finder->links), *next; link; link = next) {
    next = TAILQ_NEXT(link, list);
    if (link->id.comm == comm) remove_link(finder, link);
  }
}

/* ---- The finder ---- */

plait_status plait_rail_finder_open(uv_loop_t *loop, plait_connection_manager *manager,
                                    const plait_peer_table *peers, plait_log_level log,
                                    plait_rail_finder **opened) {
  plait_rail_finder *finder = *opened = malloc(sizeof *finder);
  if (!finder) return plait_fail_memory("the list of rails");
  *finder = (plait_rail_finder){.manager = manager, .peers = peers, .log = log};
  plait_loop_poller_init(&finder->poller, loop);
  TAILQ_INIT(&finder->links);
  return PLAIT_OK;
}

void plait_rail_finder_close(plait_rail_finder *finder) {
  PLAIT_ASSERT(TAILQ_EMPTY(&finder->links));
  plait_rail_probe_stop_all(&finder->probes);
  plait_watch_close(finder->timer);
  for (path *one = SLIST_FIRST(&finder->paths), *next; one; one = next) {
    next = SLIST_NEXT(one, list);
    free(one);
  }
  free(finder);
}

/* The table of launchers, and the choice among those whose variables are set. */
#include "bootstrap/launcher/launcher.h"

#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/peer_table.h"
#include "os/procfs.h"

enum { MARKERS = 3, MAX_ANCESTORS = 32 };

typedef struct {
  const char *name;
  const char *rank, *size;
  const char *markers[MARKERS]; /* variables that it sets for its children; the first always */
} launcher_row;

static const launcher_row table[] = {
    [PLAIT_LAUNCHER_TORCHRUN] = {"torchrun", "RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID"}},
    [PLAIT_LAUNCHER_ENVIRONMENT] = {"environment",
                                    "RANK",
                                    "WORLD_SIZE",
                                    {"RANK", "WORLD_SIZE", "MASTER_PORT"}},
    [PLAIT_LAUNCHER_PADDLE] = {"paddle",
                               "PADDLE_TRAINER_ID",
                               "PADDLE_TRAINERS_NUM",
                               {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"}},
    [PLAIT_LAUNCHER_OPEN_MPI] = {"mpirun",
                                 "OMPI_COMM_WORLD_RANK",
                                 "OMPI_COMM_WORLD_SIZE",
                                 {"OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE"}},
    /* A batch script has SLURM_PROCID too, without being a step. */
    [PLAIT_LAUNCHER_SLURM] = {"srun",
                              "SLURM_PROCID",
                              "SLURM_STEP_NUM_TASKS",
                              {"SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"}},
    [PLAIT_LAUNCHER_PMI] = {"mpiexec", "PMI_RANK", "PMI_SIZE", {"PMI_RANK", "PMI_FD"}},
    [PLAIT_LAUNCHER_CONFIG] = {.name = "config"},
    [PLAIT_LAUNCHER_NONE] = {.name = "none"},
};

static bool is_present(plait_launcher_kind kind) {
  /* Half of this pair is a mistake to report, not a job of one rank. */
  return plait_variable(table[kind].markers[0]) ||
         (kind == PLAIT_LAUNCHER_ENVIRONMENT && plait_variable(table[kind].size));
}

/* It is normal that an ancestor is gone, or belongs to another user. But ignoring a shortage of
 * memory or descriptors could pick the wrong launcher, so that errno is kept. */
static void note_failure(int *shortage) {
  if (plait_is_shortage(errno)) *shortage = errno;
}

static pid_t parent_of(pid_t pid, int *shortage) {
  pid_t parent = plait_os_get_parent(pid);
  if (parent < 0) note_failure(shortage);
  return parent;
}

typedef struct {
  const launcher_row *row;
  bool shared[MARKERS];
} comparison;

static void compare_variable(void *user, const char *entry) {
  comparison *self = user;
  for (int i = 0; i < MARKERS; i++) {
    if (self->shared[i]) continue;
    const char *name = self->row->markers[i];
    size_t length = strlen(name);
    self->shared[i] = strncmp(entry, name, length) == 0 && entry[length] == '=' &&
                      strcmp(entry + length + 1, plait_variable(name)) == 0;
  }
}

/* Whether a process started with the same values of a launcher's markers as this one has. */
static bool shares_markers(pid_t pid, const launcher_row *row, int *shortage) {
  comparison result = {.row = row};
  for (int i = 0; i < MARKERS; i++)
    result.shared[i] = !row->markers[i] || !plait_variable(row->markers[i]);
  if (plait_os_visit_environment(pid, compare_variable, &result))
    return !memchr(result.shared, false, sizeof result.shared);
  note_failure(shortage);
  return false;
}

/* Variables are inherited, so an inner launcher has the outer one's too, but not the reverse. The
 * innermost is thus the one whose markers the fewest ancestors have. */
static int distance(const launcher_row *row, int *shortage) {
  int ancestors = 0;
  for (pid_t pid = getppid();
       pid > 0 && ancestors < MAX_ANCESTORS && shares_markers(pid, row, shortage);
       pid = parent_of(pid, shortage))
    ancestors++;
  bool whole = plait_variable(row->rank) && plait_variable(row->size);
  return whole ? ancestors : MAX_ANCESTORS + 1;
}

static plait_launcher_kind find_innermost(int *shortage) {
  plait_launcher_kind innermost = PLAIT_LAUNCHER_NONE;
  for (plait_launcher_kind kind = 0; kind < PLAIT_LAUNCHER_CONFIG; kind++)
    if (is_present(kind) &&
        (innermost == PLAIT_LAUNCHER_NONE ||
         distance(&table[kind], shortage) < distance(&table[innermost], shortage)))
      innermost = kind;
  return innermost;
}

/* -1 if it is unset. */
static plait_status read_number(const char *name, int32_t least, int32_t most, int32_t *value) {
  const char *text = name ? plait_variable(name) : NULL;
  *value = -1;
  return text ? plait_parse_integer(name, text, least, most, value) : PLAIT_OK;
}

plait_status plait_launcher_find(const plait_settings *settings, plait_launcher *launcher) {
  int shortage = 0;
  plait_launcher_kind kind = find_innermost(&shortage);
  if (shortage)
    return plait_fail_system(shortage, "cannot read /proc to tell which launcher is innermost");
  const launcher_row *row = &table[kind];
  int32_t rank, size;
  plait_status status = read_number(row->size, 1, PLAIT_MAX_RANKS, &size);
  if (status != PLAIT_OK && settings->size < 0) return status;
  status = read_number(row->rank, 0, PLAIT_MAX_RANKS - 1, &rank);
  if (status != PLAIT_OK && settings->rank < 0) return status;

  const char *rank_name = settings->rank >= 0 ? "plait_config.rank"
                          : row->rank         ? row->rank
                                              : "RANK";
  const char *size_name = settings->size >= 0 ? "plait_config.size"
                          : row->size         ? row->size
                                              : "WORLD_SIZE";
  if ((settings->rank >= 0 && settings->rank != rank) ||
      (settings->size >= 0 && settings->size != size))
    kind = PLAIT_LAUNCHER_CONFIG;
  if (settings->rank >= 0) rank = settings->rank;
  if (settings->size >= 0) size = settings->size;
  if (kind == PLAIT_LAUNCHER_NONE) rank = 0, size = 1;

  if (rank < 0 || size < 0)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is not set: a rank needs both %s and %s",
                      rank < 0 ? rank_name : size_name, rank_name, size_name);
  if (size > PLAIT_MAX_RANKS)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %d, but a job has at most %d ranks", size_name,
                      size, PLAIT_MAX_RANKS);
  if (rank >= size)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %d, but must be below %s, which is %d", rank_name,
                      rank, size_name, size);
  *launcher = (plait_launcher){.kind = kind, .name = table[kind].name, .rank = rank, .size = size};
  return PLAIT_OK;
}

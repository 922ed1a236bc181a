/* The table of launchers, and the choice among those whose variables are set. */
#include "bootstrap/launcher/launcher.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/launcher/pmi.h"
#include "net/peer_table.h"
#include "os/procfs.h"

enum { MARKERS = 3, MAX_ANCESTORS = 32 };

typedef struct {
  const char *name;
  const char *rank, *size;      /* with no variable for the size, the launcher must be asked */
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
    [PLAIT_LAUNCHER_PMI_PORT] = {"mpiexec", "PMI_ID", NULL, {"PMI_PORT", "PMI_ID"}},
    [PLAIT_LAUNCHER_JSRUN] = {"jsrun",
                              "JSM_NAMESPACE_RANK",
                              "JSM_NAMESPACE_SIZE",
                              {"JSM_NAMESPACE_RANK", "PMIX_NAMESPACE"}},
    [PLAIT_LAUNCHER_PMIX] = {"pmix", "PMIX_RANK", NULL, {"PMIX_RANK", "PMIX_NAMESPACE"}},
    [PLAIT_LAUNCHER_PALS] = {"pals", "PALS_RANKID", NULL, {"PALS_RANKID", "PALS_APID"}},
    [PLAIT_LAUNCHER_CONFIG] = {.name = "config"},
    [PLAIT_LAUNCHER_NONE] = {.name = "none"},
};

/* The variable's value, without a check of what follows the digits, or -1. */
static long number_in(const char *name) {
  const char *text = name ? plait_variable(name) : NULL;
  return text ? strtol(text, NULL, 10) : -1;
}

/* Whether the variables of PMI or PMIx come from srun's --mpi, and so from no further launcher. */
static bool is_part_of_slurm(plait_launcher_kind kind) {
  const launcher_row *row = &table[kind], *slurm = &table[PLAIT_LAUNCHER_SLURM];
  if (!plait_variable(slurm->size)) return false;
  if (kind == PLAIT_LAUNCHER_PMI)
    return number_in(row->size) == number_in(slurm->size) &&
           number_in(row->rank) == number_in(slurm->rank);
  const char *job = plait_variable("PMIX_NAMESPACE");
  return kind == PLAIT_LAUNCHER_PMIX && job && strncmp(job, "slurm.", strlen("slurm.")) == 0;
}

/* In a process that no launcher started, MPI_Init of Open MPI 4 sets PMIx's variables itself. It
 * names its job by a number, unlike a launcher that such a process may have run. */
static bool is_mpi_singleton(void) {
  const char *mode = plait_variable("OMPI_MCA_ess"), *job = plait_variable("PMIX_NAMESPACE");
  return mode && strcmp(mode, "singleton") == 0 && job && !job[strspn(job, "0123456789")];
}

static bool is_present(plait_launcher_kind kind) {
  const launcher_row *row = &table[kind];
  if (is_part_of_slurm(kind) || (kind == PLAIT_LAUNCHER_PMIX && is_mpi_singleton())) return false;
  if (plait_variable(row->markers[0])) return true;
  /* Half of a pair is a mistake to report, and no job of one, if it says that there are others. */
  if (kind == PLAIT_LAUNCHER_ENVIRONMENT) return plait_variable(row->size);
  return kind != PLAIT_LAUNCHER_TORCHRUN && (number_in(row->rank) > 0 || number_in(row->size) > 1);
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
  bool whole = plait_variable(row->rank) && (!row->size || plait_variable(row->size));
  return whole ? ancestors : MAX_ANCESTORS + 1;
}

/* `earlier` comes before `later` in the order of the kinds. */
static bool is_inside(plait_launcher_kind later, plait_launcher_kind earlier, int *shortage) {
  int further = distance(&table[earlier], shortage) - distance(&table[later], shortage);
  if (further != 0) return further > 0;
  /* In a PID namespace of its own a process sees no ancestors. It then must not take itself for a
   * job of one on the word of a cluster's launcher, while another says that it has peers. */
  return earlier >= PLAIT_LAUNCHER_OPEN_MPI && number_in(table[earlier].size) == 1 &&
         number_in(table[later].size) > 1;
}

static plait_launcher_kind find_innermost(int *shortage) {
  plait_launcher_kind innermost = PLAIT_LAUNCHER_NONE;
  for (plait_launcher_kind kind = 0; kind < PLAIT_LAUNCHER_CONFIG; kind++)
    if (is_present(kind) &&
        (innermost == PLAIT_LAUNCHER_NONE || is_inside(kind, innermost, shortage)))
      innermost = kind;
  return innermost;
}

static plait_launcher_offer find_offer(plait_launcher_kind kind) {
  switch (kind) {
    case PLAIT_LAUNCHER_OPEN_MPI:
    case PLAIT_LAUNCHER_JSRUN:
    case PLAIT_LAUNCHER_PMIX:
    case PLAIT_LAUNCHER_PALS:
      return PLAIT_OFFERS_PMIX;
    case PLAIT_LAUNCHER_PMI_PORT:
      return PLAIT_OFFERS_PMI_PORT;
    case PLAIT_LAUNCHER_PMI:
      if (plait_variable("PMI_FD")) return PLAIT_OFFERS_PMI_FD;
      if (plait_variable("PMI_PORT")) return PLAIT_OFFERS_PMI_PORT;
      return plait_variable("PMIX_NAMESPACE") ? PLAIT_OFFERS_PMIX : PLAIT_OFFERS_PMI_FD;
    case PLAIT_LAUNCHER_SLURM:
      if (is_part_of_slurm(PLAIT_LAUNCHER_PMIX)) return PLAIT_OFFERS_PMIX;
      return plait_variable("PMI_FD") && !is_present(PLAIT_LAUNCHER_PMI) ? PLAIT_OFFERS_PMI_FD
                                                                         : PLAIT_OFFERS_NOTHING;
    default:
      return PLAIT_OFFERS_NOTHING;
  }
}

/* -1 if it is unset. */
static plait_status read_number(const char *name, int32_t least, int32_t most, int32_t *value) {
  const char *text = name ? plait_variable(name) : NULL;
  *value = -1;
  return text ? plait_parse_integer(name, text, least, most, value) : PLAIT_OK;
}

static plait_status ask_launcher(const plait_settings *settings, plait_launcher *launcher) {
  int32_t rank, size;
  plait_status status = launcher->offer == PLAIT_OFFERS_PMIX
                            ? plait_pmix_connect(&launcher->pmix, &rank, &size)
                            : plait_pmi_get_rank(settings, &rank, &size);
  if (status == PLAIT_OK) launcher->rank = rank, launcher->size = size;
  if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED) return status;
  return plait_fail(status,
                    "%s says that this process is one rank of a job, but the job's size is "
                    "unknown: %s; without that, set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT",
                    launcher->variable, plait_last_error());
}

/* What the launcher says, with -1 for what it does not. What the program gives need not be valid.
 */
static plait_status read_launcher(const plait_settings *settings, plait_launcher *launcher) {
  const launcher_row *row = &table[launcher->kind];
  plait_status status = read_number(row->size, 1, PLAIT_MAX_RANKS, &launcher->size);
  if (status != PLAIT_OK && settings->size < 0) return status;
  status = read_number(row->rank, 0, PLAIT_MAX_RANKS - 1, &launcher->rank);
  if (status != PLAIT_OK && settings->rank < 0) return status;
  return row->rank && !row->size && settings->size < 0 ? ask_launcher(settings, launcher)
                                                       : PLAIT_OK;
}

static plait_status apply_config(const plait_settings *settings, plait_launcher *launcher) {
  const launcher_row *row = &table[launcher->kind];
  const char *rank_name = settings->rank >= 0 ? "plait_config.rank"
                          : row->rank         ? row->rank
                                              : "RANK";
  const char *size_name = settings->size >= 0 ? "plait_config.size"
                          : row->size         ? row->size
                          : row->rank         ? "the launcher's size"
                                              : "WORLD_SIZE";
  int32_t rank = settings->rank >= 0 ? settings->rank : launcher->rank;
  int32_t size = settings->size >= 0 ? settings->size : launcher->size;
  if (rank != launcher->rank || size != launcher->size) {
    launcher->kind = PLAIT_LAUNCHER_CONFIG;
    launcher->offer = PLAIT_OFFERS_NOTHING;
  }
  if (launcher->kind == PLAIT_LAUNCHER_NONE) rank = 0, size = 1;

  if (rank < 0 || size < 0)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is not set: a rank needs both %s and %s",
                      rank < 0 ? rank_name : size_name, rank_name, size_name);
  if (size > PLAIT_MAX_RANKS)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %d, but a job has at most %d ranks", size_name,
                      size, PLAIT_MAX_RANKS);
  if (rank >= size)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %d, but must be below %s, which is %d", rank_name,
                      rank, size_name, size);
  launcher->name = table[launcher->kind].name;
  launcher->rank = rank;
  launcher->size = size;
  return PLAIT_OK;
}

static void count_operand(void *count, const char *argument) {
  int *operands = count;
  *operands += *operands == 0 || *argument != '-';
}

/* Under srun --pty only task 0 has a terminal, and a shell in any other task ends at once. The
 * task is an interactive shell if it has no script or command to run, and uses job control. */
static bool was_typed_into_task_0(const plait_launcher *launcher) {
  if (launcher->kind != PLAIT_LAUNCHER_SLURM || launcher->size == 1 ||
      !plait_variable("SLURM_PTY_PORT"))
    return false;
  pid_t task = getsid(0);
  int words = 0, shortage = 0;
  return task > 0 && getpgrp() != task && shares_markers(task, &table[launcher->kind], &shortage) &&
         plait_os_visit_arguments(task, count_operand, &words) && words == 1;
}

plait_status plait_launcher_find(const plait_settings *settings, plait_launcher *launcher) {
  int shortage = 0;
  plait_launcher_kind kind = find_innermost(&shortage);
  if (shortage)
    return plait_fail_system(shortage, "cannot read /proc to tell which launcher is innermost");
  const char *marker = table[kind].markers[0];
  *launcher =
      (plait_launcher){.kind = kind,
                       .variable = marker && plait_variable(marker) ? marker : table[kind].rank,
                       .offer = find_offer(kind)};
  plait_status status = read_launcher(settings, launcher);
  if (status == PLAIT_OK) status = apply_config(settings, launcher);
  if (status == PLAIT_OK && settings->size < 0 && was_typed_into_task_0(launcher))
    status = plait_fail(PLAIT_ERR_ARGUMENT,
                        "SLURM_STEP_NUM_TASKS is %d, but this is the shell of srun --pty "
                        "(SLURM_PTY_PORT), so no other task runs this program: start it with srun "
                        "--overlap or plait-run, or set RANK=0 and WORLD_SIZE=1",
                        launcher->size);
  if (status != PLAIT_OK) plait_launcher_free(launcher);
  return status;
}

void plait_launcher_free(plait_launcher *launcher) {
  plait_pmix_disconnect(launcher->pmix);
  launcher->pmix = NULL;
}

/* The table of launchers, and the choice among those whose variables are set. */
#include "bootstrap/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/bootstrap.h"

enum { MARKS = 3, MOST_ANCESTORS = 32 };

typedef struct {
  const char *name;
  const char *rank, *size;
  const char *marks[MARKS]; /* what it sets anew for its children, the first always */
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
  return plait_variable(table[kind].marks[0]) ||
         (kind == PLAIT_LAUNCHER_ENVIRONMENT && plait_variable(table[kind].size));
}

/* A process may be gone, or another user's. But to take a shortage for that could pick the wrong
 * launcher, so its errno is kept. */
static void note_failure(int *shortage) {
  if (plait_is_shortage(errno)) *shortage = errno;
}

static FILE *open_process_file(pid_t pid, const char *name, int *shortage) {
  char path[48];
  (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  FILE *file = fopen(path, "re");
  if (!file) note_failure(shortage);
  return file;
}

static pid_t parent_of(pid_t pid, int *shortage) {
  FILE *file = open_process_file(pid, "stat", shortage);
  if (!file) return 0;
  char text[128] = "";
  size_t length = fread(text, 1, sizeof text - 1, file);
  if (length == 0 && !feof(file)) note_failure(shortage);
  (void)fclose(file);
  /* As "12 (name) S 11 ...", where the name may hold anything. */
  const char *after = memrchr(text, ')', length);
  return after && strlen(after) > 4 ? (pid_t)strtol(after + 4, NULL, 10) : 0;
}

/* Whether a process started with all the marks that this one has. */
static bool shares_marks(pid_t pid, const launcher_row *row, int *shortage) {
  FILE *file = open_process_file(pid, "environ", shortage);
  if (!file) return false;
  bool shared[MARKS];
  for (int i = 0; i < MARKS; i++) shared[i] = !row->marks[i] || !plait_variable(row->marks[i]);
  char *entry = NULL;
  for (size_t capacity = 0; getdelim(&entry, &capacity, '\0', file) > 0;) {
    for (int i = 0; i < MARKS; i++) {
      if (shared[i]) continue;
      size_t length = strlen(row->marks[i]);
      shared[i] = strncmp(entry, row->marks[i], length) == 0 && entry[length] == '=' &&
                  strcmp(entry + length + 1, plait_variable(row->marks[i])) == 0;
    }
  }
  if (!feof(file)) note_failure(shortage);
  free(entry);
  (void)fclose(file);
  return !memchr(shared, false, sizeof shared);
}

/* Variables are inherited, so an inner launcher has the outer one's too, but not the reverse. The
 * innermost is thus the one whose marks the fewest ancestors have. */
static int distance(const launcher_row *row, int *shortage) {
  int ancestors = 0;
  for (pid_t pid = getppid();
       pid > 0 && ancestors < MOST_ANCESTORS && shares_marks(pid, row, shortage);
       pid = parent_of(pid, shortage))
    ancestors++;
  bool whole = plait_variable(row->rank) && plait_variable(row->size);
  return whole ? ancestors : MOST_ANCESTORS + 1;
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

/* Compares the names in the environment with those in the table of settings. */
#include "base/misspelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/settings.h"

enum { NAME_CAPACITY = 64 };

static const char prefix[] = "PLAIT_";
/* The settings that are in no plait_config. */
static const char *const other_settings[] = {"PLAIT_CACHE_DIR", "PLAIT_REPLACE_GLOO", "PLAIT_JOIN",
                                             "PLAIT_JOIN_NOTIFY", "PLAIT_REPLACE_JAX"};

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool is_known(const char *name) {
  for (size_t i = 0; plait_setting_variable(i); i++)
    if (strcmp(name, plait_setting_variable(i)) == 0) return true;
  for (size_t i = 0; i < PLAIT_LENGTH(other_settings); i++)
    if (strcmp(name, other_settings[i]) == 0) return true;
  /* plait's own tests and scripts read these. */
  return starts_with(name, "PLAIT_TEST_") || strcmp(name, "PLAIT_ENV_CACHE") == 0;
}

/* The fewest insertions, deletions and replacements of letters that turn one into the other. */
static size_t edit_distance(const char *name, const char *setting) {
  size_t length = strlen(name), row[NAME_CAPACITY];
  for (size_t i = 0; i <= length; i++) row[i] = i;
  for (; *setting; setting++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      size_t replaced = diagonal + (toupper((uint8_t)name[i - 1]) != *setting);
      size_t inserted_or_deleted = PLAIT_MIN(row[i], row[i - 1]) + 1;
      diagonal = row[i];
      row[i] = PLAIT_MIN(replaced, inserted_or_deleted);
    }
  }
  return row[length];
}

static const char *find_nearest_setting(const char *name) {
  const char *nearest = plait_setting_variable(0), *setting;
  for (size_t i = 1; (setting = plait_setting_variable(i)); i++)
    if (edit_distance(name, setting) < edit_distance(name, nearest)) nearest = setting;
  for (size_t i = 0; i < PLAIT_LENGTH(other_settings); i++)
    if (edit_distance(name, other_settings[i]) < edit_distance(name, nearest))
      nearest = other_settings[i];
  return nearest;
}

void plait_report_misspellings(void (*report)(void *user, const char *sentence), void *user) {
  for (char **entry = environ; entry && *entry; entry++) {
    if (strncasecmp(*entry, prefix, strlen(prefix)) != 0) continue;
    char name[NAME_CAPACITY], sentence[3 * NAME_CAPACITY];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
    if (is_known(name)) continue;
    (void)snprintf(sentence, sizeof sentence, "%s is no setting, and is ignored; the nearest is %s",
                   name, find_nearest_setting(name));
    report(user, sentence);
  }
}

/* Buffers events, and splices them into the file under its lock. */
#include "progress/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/running_time.h"

enum { BUFFER_BYTES = 64 * 1024, EVENT_BYTES = 1024, MAX_LISTED_MEMBERS = 8 };
/* No process has an id as large as this. */
enum { FIRST_MADE_UP_PID = 5000000 };

static const char opening[] = "[{\"ph\":\"M\",\"name\":\"plait\"}", closing[] = "\n]\n";
static const char process_event[] = "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":";

/* The communicators of a process have a trace each, but share a file, so these count for all. */
static _Atomic int32_t track_count;
static _Atomic uint64_t event_count;

struct plait_trace {
  pthread_mutex_t lock;
  int file;
  int pid;          /* what the file calls this process */
  plait_time epoch; /* turns monotonic time into the time of day, which hosts share */
  size_t used;
  char buffer[BUFFER_BYTES];
};

enum { NO_TIMELINE = -1 };

/* These give 0, an errno value or NO_TIMELINE. */
static int expect(int file, off_t offset, const char *text) {
  char found[sizeof opening] = "";
  if (offset < 0) return NO_TIMELINE;
  if (pread(file, found, strlen(text), offset) < 0) return errno;
  return strcmp(found, text) == 0 ? 0 : NO_TIMELINE;
}

static int put(int file, off_t offset, const char *text, size_t length) {
  for (ssize_t written; length > 0; text += written, offset += written, length -= (size_t)written)
    if ((written = pwrite(file, text, length, offset)) < 0) return errno;
  return 0;
}

/* A write that fails is undone, since other ranks and later runs add to the same file. */
static int add_events(plait_trace *trace) {
  struct stat facts;
  if (fstat(trace->file, &facts) != 0) return errno;
  bool fresh = facts.st_size == 0;
  off_t end = fresh ? (off_t)strlen(opening) : facts.st_size - (off_t)strlen(closing);
  int code = fresh ? 0 : expect(trace->file, 0, opening);
  if (code == 0 && !fresh) code = expect(trace->file, end, closing);
  if (code != 0) return code;
  memcpy(trace->buffer + trace->used, closing, sizeof closing);
  if (fresh) code = put(trace->file, 0, opening, strlen(opening));
  if (code == 0) code = put(trace->file, end, trace->buffer, trace->used + strlen(closing));
  if (code != 0 && ftruncate(trace->file, facts.st_size) == 0 && !fresh)
    put(trace->file, end, closing, strlen(closing));
  return code;
}

/* The holder may be a rank that was stopped. */
static bool lock_file(int file) {
  plait_time deadline = plait_running_time() + 2 * PLAIT_SECOND;
  while (flock(file, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || plait_running_time() > deadline) return false;
    usleep(200);
  }
  return true;
}

static int splice_in(plait_trace *trace) {
  if (!lock_file(trace->file)) return errno;
  int code = add_events(trace);
  (void)flock(trace->file, LOCK_UN);
  return code;
}

/* A disk that fills up costs the later events, not the job. */
static void flush_locked(plait_trace *trace) {
  if (trace->used > 0) (void)splice_in(trace);
  trace->used = 0;
}

PLAIT_PRINTF(2, 3) static void append(plait_trace *trace, const char *format, ...) {
  if (trace->used > BUFFER_BYTES - 2 * EVENT_BYTES) flush_locked(trace);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(trace->buffer + trace->used, EVENT_BYTES, format, arguments);
  va_end(arguments);
  trace->used += strlen(trace->buffer + trace->used);
}

/* ---- Naming the process ----
 *
 * Ranks on different hosts or in different containers can have the same process id, and a viewer
 * would merge their rows. So a process looks through the file for those that came before it. It
 * keeps its real id if that is free, and recognises its own earlier entry by a random token. */

typedef struct {
  char token[17];
  off_t offset; /* up to which the file has been read */
  int count;
  int own_pid; /* of the entry with the token, or 0 */
  bool real_pid_is_taken;
} process_search;

static int make_token(process_search *search) {
  static _Atomic uint64_t shared;
  uint64_t random, unset = 0;
  if (getentropy(&random, sizeof random) != 0) return errno;
  atomic_compare_exchange_strong(&shared, &unset, random);
  /* A forked child inherits the number. */
  (void)snprintf(search->token, sizeof search->token, "%016" PRIx64, shared + (uint64_t)getpid());
  return 0;
}

static void note_process(process_search *search, const char *event) {
  int pid = (int)strtol(event + strlen(process_event), NULL, 10);
  search->count++;
  search->real_pid_is_taken |= pid == getpid();
  if (memmem(event, strcspn(event, "\n"), search->token, strlen(search->token)))
    search->own_pid = pid;
}

/* Reads on to the end of the file, but for the events that start in its last `margin` bytes. */
static int find_processes(plait_trace *trace, process_search *search, off_t margin) {
  struct stat facts;
  if (fstat(trace->file, &facts) != 0) return errno;
  while (search->offset < facts.st_size - margin) {
    ssize_t length = pread(trace->file, trace->buffer, BUFFER_BYTES - 1, search->offset);
    if (length < 0) return errno;
    trace->buffer[length] = '\0';
    off_t step = PLAIT_MIN(facts.st_size - margin - search->offset, BUFFER_BYTES - 1 - EVENT_BYTES);
    for (const char *at = trace->buffer;
         (at = strstr(at, process_event)) && at - trace->buffer < step; at++)
      note_process(search, at);
    search->offset += step;
  }
  return 0;
}

static int add_process(plait_trace *trace, const process_search *search, int32_t rank) {
  trace->pid = search->own_pid;
  if (trace->pid) return 0;
  trace->pid = search->real_pid_is_taken ? FIRST_MADE_UP_PID + search->count : getpid();
  append(trace, ",\n%s%d,\"args\":{\"name\":\"rank %d\",\"token\":\"%s\"}}", process_event,
         trace->pid, rank, search->token);
  return add_events(trace);
}

/* Most of the file is read before the lock is taken, since others wait only briefly for that. */
static int name_process(plait_trace *trace, int32_t rank) {
  process_search search = {0};
  int code = make_token(&search);
  if (code == 0) code = find_processes(trace, &search, 2 * (off_t)BUFFER_BYTES);
  if (code != 0) return code;
  if (!lock_file(trace->file)) return errno;
  code = find_processes(trace, &search, 0);
  if (code == 0) code = add_process(trace, &search, rank);
  (void)flock(trace->file, LOCK_UN);
  return code;
}

/* ---- The interface ---- */

plait_status plait_trace_open(const char *path, int32_t rank, plait_trace **opened) {
  plait_trace *trace = malloc(sizeof *trace);
  if (!trace) return plait_fail_memory("the timeline");
  struct timespec day;
  clock_gettime(CLOCK_REALTIME, &day);
  *trace = (plait_trace){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .epoch = day.tv_sec * PLAIT_SECOND + day.tv_nsec - plait_now()};
  trace->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  int code = trace->file < 0 ? errno : name_process(trace, rank);
  trace->used = 0;
  if (code == 0) {
    *opened = trace;
    return PLAIT_OK;
  }
  plait_trace_close(trace);
  if (code > 0) plait_error_set_system(code, "PLAIT_TRACE: cannot write %s", path);
  if (code == NO_TIMELINE)
    plait_error_set("PLAIT_TRACE: %s exists, and is no timeline of plait's", path);
  return PLAIT_ERR_ARGUMENT;
}

void plait_trace_close(plait_trace *trace) {
  if (!trace) return;
  flush_locked(trace);
  if (trace->file >= 0) close(trace->file);
  free(trace);
}

void plait_trace_flush(plait_trace *trace) {
  pthread_mutex_lock(&trace->lock);
  flush_locked(trace);
  pthread_mutex_unlock(&trace->lock);
}

/* As " (ranks 1, 3 of the job)", or nothing for the job itself. */
static void list_members(plait_trace_group group, char *text, size_t capacity) {
  *text = '\0';
  if (!group.members) return;
  size_t used = (size_t)snprintf(text, capacity, " (rank%s", group.size > 1 ? "s" : "");
  for (int32_t i = 0; i < PLAIT_MIN(group.size, MAX_LISTED_MEMBERS); i++)
    used += (size_t)snprintf(text + used, capacity - used, "%s %d", i ? "," : "", group.members[i]);
  (void)snprintf(text + used, capacity - used, "%s of the job)",
                 group.size > MAX_LISTED_MEMBERS ? ", ..." : "");
}

int32_t plait_trace_add_track(plait_trace *trace, const char *what, plait_trace_group group) {
  char members[EVENT_BYTES / 8], name[EVENT_BYTES / 4];
  list_members(group, members, sizeof members);
  (void)snprintf(name, sizeof name, "%s, as rank %d of %d in group %06" PRIx64 "%s", what,
                 group.rank, group.size, group.id & 0xffffff, members);
  int32_t track = ++track_count;
  pthread_mutex_lock(&trace->lock);
  append(
      trace,
      ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":\"%s\"}}",
      trace->pid, track, name);
  pthread_mutex_unlock(&trace->lock);
  return track;
}

/* Descriptions are printable ASCII, but a user's name for a reduction may hold quotes. */
static void escape(const char *text, char *escaped, size_t capacity) {
  size_t length = 0;
  for (; *text && length + 2 < capacity; text++) {
    if (*text == '"' || *text == '\\') escaped[length++] = '\\';
    escaped[length++] = *text;
  }
  escaped[length] = '\0';
}

void plait_trace_record(plait_trace *trace, const plait_trace_event *event,
                        const char *description) {
  char call[EVENT_BYTES / 2], head[EVENT_BYTES / 4];
  escape(description, call, sizeof call);
  int64_t began = (trace->epoch + event->began) / PLAIT_MICROSECOND;
  int64_t ended = (trace->epoch + event->ended) / PLAIT_MICROSECOND;
  pthread_mutex_lock(&trace->lock);
  /* Numbers with a fraction follow the program's locale, so times are whole microseconds. */
  (void)snprintf(
      head, sizeof head,
      ",\n{\"name\":\"%.*s\",\"cat\":\"plait\",\"pid\":%d,\"tid\":%d,\"id\":\"%d.%" PRIu64 "\"",
      (int)strcspn(call, " "), call, trace->pid, event->track, trace->pid, ++event_count);
  append(trace,
         "%s,\"ph\":\"%c\",\"ts\":%" PRId64 ",\"dur\":%" PRId64
         ",\"args\":{\"call\":\"%s\",\"waited_us\":%" PRId64 ",\"status\":\"%s\"}}",
         head, event->overlaps ? 'b' : 'X', began, ended - began, call,
         event->waited / PLAIT_MICROSECOND, plait_status_name(event->status));
  if (event->overlaps) append(trace, "%s,\"ph\":\"e\",\"ts\":%" PRId64 "}", head, ended);
  /* The process may not get as far as destroying its communicator. */
  if (event->status != PLAIT_OK) flush_locked(trace);
  pthread_mutex_unlock(&trace->lock);
}

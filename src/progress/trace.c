/* Buffers events, and splices them into the file under its lock. */
#include "progress/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

enum { BUFFER_BYTES = 64 * 1024, EVENT_BYTES = 1024 };

static const char opening[] = "[{\"ph\":\"M\",\"name\":\"plait\"}", closing[] = "\n]\n";

struct plait_trace {
  pthread_mutex_t lock;
  int file, pid;
  int32_t tracks;
  uint64_t events;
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
  plait_time deadline = plait_now() + 2 * PLAIT_SECOND;
  while (flock(file, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || plait_now() > deadline) return false;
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

plait_status plait_trace_open(const char *path, int32_t rank, plait_trace **opened) {
  plait_trace *trace = malloc(sizeof *trace);
  if (!trace) return plait_fail_memory("the timeline");
  struct timespec day;
  clock_gettime(CLOCK_REALTIME, &day);
  *trace = (plait_trace){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .pid = getpid(),
                         .epoch = day.tv_sec * PLAIT_SECOND + day.tv_nsec - plait_now()};
  append(trace,
         ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}}",
         trace->pid, rank);
  trace->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  int code = trace->file < 0 ? errno : splice_in(trace);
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

int32_t plait_trace_add_track(plait_trace *trace, const char *name) {
  pthread_mutex_lock(&trace->lock);
  int32_t track = ++trace->tracks;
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
      (int)strcspn(call, " "), call, trace->pid, event->track, trace->pid, ++trace->events);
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

/* Tags lines. Only plait-run writes to the shared streams, so lines of ranks never mix. */
#include "output.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/common.h"
#include "exit_status.h"

/* A line is broken once this much of it is held, which bounds the memory for binary output. */
enum { LONGEST_LINE = 16 << 20 };

static bool write_line(const output_stream *stream, char *text, size_t length) {
  char tag[16];
  struct iovec parts[] = {
      {tag, (size_t)snprintf(tag, sizeof tag, "[%d] ", stream->rank)}, {text, length}, {"\n", 1}};
  while (parts[2].iov_len) {
    ssize_t written = writev(stream->to, parts, PLAIT_LENGTH(parts));
    if (written < 0 && errno != EAGAIN) {
      if (errno != EPIPE) warn("cannot pass on the output of rank %d", stream->rank);
      return false;
    }
    if (written < 0) poll(&(struct pollfd){.fd = stream->to, .events = POLLOUT}, 1, -1);
    for (struct iovec *part = parts; written > 0 && part < parts + PLAIT_LENGTH(parts); part++) {
      size_t taken = PLAIT_MIN((size_t)written, part->iov_len);
      part->iov_base = (char *)part->iov_base + taken;
      part->iov_len -= taken;
      written -= (ssize_t)taken;
    }
  }
  return true;
}

/* Reads `available` more bytes. False if they can't be read or passed on. */
static bool read_and_write_lines(output_stream *stream, size_t available) {
  stream->pending = realloc(stream->pending, stream->length + available);
  if (!stream->pending) err(EXIT_CANNOT_START, "cannot hold the output of rank %d", stream->rank);
  char *line = stream->pending, *unseen = line + stream->length;
  ssize_t got = read(stream->from, unseen, available);
  if (got <= 0) return false;
  char *end = unseen + got;
  stream->length = 0;
  for (char *newline; (newline = memchr(unseen, '\n', (size_t)(end - unseen)));) {
    if (!write_line(stream, line, (size_t)(newline - line))) return false;
    line = unseen = newline + 1;
  }
  size_t rest = (size_t)(end - line);
  if (rest >= LONGEST_LINE) return write_line(stream, line, rest);
  memmove(stream->pending, line, rest);
  stream->length = rest;
  return true;
}

void output_forward(output_stream *stream) {
  struct pollfd pipe_state = {.fd = stream->from, .events = POLLIN};
  if (stream->from < 0 || poll(&pipe_state, 1, 0) <= 0) return;
  int available = 0;
  ioctl(stream->from, FIONREAD, &available);
  /* If our reader has gone, closing gives the rank the SIGPIPE that it would get without tags. */
  if (available <= 0 || !read_and_write_lines(stream, (size_t)available) ||
      pipe_state.revents & POLLHUP)
    output_close(stream);
}

void output_close(output_stream *stream) {
  if (stream->from < 0) return;
  if (stream->length) write_line(stream, stream->pending, stream->length);
  close(stream->from);
  free(stream->pending);
  *stream = (output_stream){.from = -1};
}

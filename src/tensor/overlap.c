/* Decides whether views share memory. Two elements overlap if the distance between the views is a
 * sum of strides, each multiplied by a bounded index. Solving such a bounded linear Diophantine
 * equation is hard in general. But the strides of real tensors divide each other or differ greatly
 * in size, and then a pruned search ends in a few steps. */
#include "tensor/overlap.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

enum { SEARCH_STEPS = 1 << 21, LIST_STEPS = 1 << 24 };

/* A stride, taken 0 to `times` times. */
typedef struct {
  int64_t stride, times;
  int64_t reach; /* the largest sum of the terms before it */
} term;

/* The terms are in ascending order of stride. */
typedef struct {
  term terms[2 * PLAIT_MAX_DIMENSIONS + 2];
  int32_t count;
} equation;

static void add_term(equation *sum, int64_t stride, int64_t times) {
  if (!stride || !times) return;
  int32_t at = sum->count++;
  for (; at && sum->terms[at - 1].stride > llabs(stride); at--) sum->terms[at] = sum->terms[at - 1];
  sum->terms[at] = (term){llabs(stride), times, 0};
}

static int64_t common_divisor(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* Whether the first `count` terms can add up to `distance`. Also true if the steps run out. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool search(const term *terms, int32_t count, int64_t distance, int64_t *steps) {
  if (!count) return !distance;
  if ((*steps -= count) < 0) return true;
  /* The larger terms give only multiples of their divisor; the smaller must supply the rest. */
  int64_t divisor = 0;
  for (int32_t i = count - 1; i >= 0 && divisor != 1; i--) {
    divisor = common_divisor(terms[i].stride, divisor);
    if (distance % divisor > terms[i].reach) return false;
  }
  term top = terms[count - 1];
  for (int64_t times = PLAIT_MIN(top.times, distance / top.stride);
       times >= 0 && distance - times * top.stride <= top.reach; times--)
    if (search(terms, count - 1, distance - times * top.stride, steps)) return true;
  return false;
}

static bool solvable(equation *sum, int64_t distance, int64_t *steps) {
  /* A term that fills every gap between the multiples of the next one absorbs it. */
  int32_t count = 0;
  int64_t reach = 0;
  for (int32_t i = 0; i < sum->count; i++) {
    term next = sum->terms[i], *last = &sum->terms[count ? count - 1 : 0];
    if (count && next.stride % last->stride == 0 && next.stride / last->stride <= last->times + 1)
      last->times += next.stride / last->stride * next.times;
    else
      sum->terms[count++] = (term){next.stride, next.times, reach};
    reach += next.stride * next.times;
  }
  return distance >= 0 && search(sum->terms, count, distance, steps);
}

static int64_t run_bytes(const plait_view *view) {
  return (int64_t)plait_dtype_bytes(view->dtype, view->dimension_count ? view->run : view->count);
}

bool plait_view_overlaps_itself(const plait_view *view) {
  equation sorted, sum;
  sorted.count = 0;
  for (int32_t d = 0; d < view->dimension_count; d++) {
    if (!view->dimensions[d].stride) return true;
    add_term(&sorted, view->dimensions[d].stride, view->dimensions[d].length - 1);
  }
  /* If two runs overlap, take the dimension with the largest stride in which their indices differ.
   * The dimensions with smaller strides, in which the difference may have either sign, must make up
   * for at least one step in it. */
  int64_t slack = run_bytes(view) - 1, reach = slack, steps = SEARCH_STEPS;
  for (int32_t widest = 0; widest < sorted.count; widest++) {
    term top = sorted.terms[widest];
    if (top.stride <= reach) {
      sum.count = 0;
      add_term(&sum, 1, 2 * slack);
      for (int32_t d = 0; d < widest; d++)
        add_term(&sum, sorted.terms[d].stride, 2 * sorted.terms[d].times);
      add_term(&sum, top.stride, top.times - 1);
      if (solvable(&sum, reach - top.stride, &steps)) return true;
    }
    reach += top.stride * top.times;
  }
  return false;
}

/* The lowest and the highest byte of a view that has elements. */
typedef struct {
  uintptr_t low, high;
} extent;

static extent extent_of(const plait_view *view) {
  extent bytes = {(uintptr_t)view->base, (uintptr_t)view->base + (uintptr_t)run_bytes(view) - 1};
  for (int32_t d = 0; d < view->dimension_count; d++) {
    int64_t reach = view->dimensions[d].stride * (view->dimensions[d].length - 1);
    *(reach < 0 ? &bytes.low : &bytes.high) += (uintptr_t)reach;
  }
  return bytes;
}

static void add_view(equation *sum, const plait_view *view) {
  add_term(sum, 1, run_bytes(view) - 1);
  for (int32_t d = 0; d < view->dimension_count; d++)
    add_term(sum, view->dimensions[d].stride, view->dimensions[d].length - 1);
}

/* For views whose extents overlap. The equation counts up from the lowest byte of `a`, and down
 * from the highest byte of `b`. */
static bool share_a_byte(const plait_view *a, const plait_view *b, int64_t *steps) {
  equation sum;
  sum.count = 0;
  add_view(&sum, a);
  add_view(&sum, b);
  return solvable(&sum, (int64_t)(extent_of(b).high - extent_of(a).low), steps);
}

bool plait_views_share_memory(const plait_view *a, const plait_view *b) {
  if (!a->count || !b->count) return false;
  extent first = extent_of(a), second = extent_of(b);
  int64_t steps = SEARCH_STEPS;
  return first.low <= second.high && second.low <= first.high && share_a_byte(a, b, &steps);
}

#define ENDLESS INT64_MAX

/* Lists a view's dimensions with strides in bits, and with its run as the innermost. A sentinel of
 * length ENDLESS follows the last. */
static void list_axes(const plait_view *view, plait_dimension *axes) {
  int64_t run = (int64_t)(view->dimension_count ? view->run : view->count);
  if (run > 1) *axes++ = (plait_dimension){run, plait_dtype_bits(view->dtype)};
  for (int32_t d = 0; d < view->dimension_count; d++)
    *axes++ = (plait_dimension){view->dimensions[d].length, view->dimensions[d].stride * 8};
  *axes = (plait_dimension){ENDLESS, 0};
}

static int64_t bit_offset(const plait_dimension *axes, int64_t index) {
  int64_t offset = 0;
  for (; axes->length != ENDLESS; index /= axes->length, axes++)
    offset += index % axes->length * axes->stride;
  return offset;
}

/* Whether `part` is exactly the elements of `whole` from `first` on. Their extents overlap. */
static bool is_range_of(const plait_view *part, const plait_view *whole, int64_t first) {
  plait_dimension part_axes[PLAIT_MAX_DIMENSIONS + 2], whole_axes[PLAIT_MAX_DIMENSIONS + 2];
  list_axes(part, part_axes);
  list_axes(whole, whole_axes);
  const plait_dimension *p = part_axes, *w = whole_axes;
  int64_t count = (int64_t)part->count;
  int64_t distance = (int64_t)((uintptr_t)part->base - (uintptr_t)whole->base) * 8;
  /* Inner axes that the two have in common can be treated as single elements. */
  for (; p->length != ENDLESS && p->length == w->length && p->stride == w->stride &&
         first % w->length == 0;
       p++, w++) {
    count /= w->length;
    first /= w->length;
  }
  for (int64_t at = 0, steps = 0; at < count; steps++) {
    int64_t straight = PLAIT_MIN(p->length - at % p->length, w->length - (first + at) % w->length);
    if (steps > SEARCH_STEPS || distance + bit_offset(p, at) != bit_offset(w, first + at) ||
        (PLAIT_MIN(straight, count - at) > 1 && p->stride != w->stride))
      return false;
    at += straight;
  }
  return true;
}

__attribute__((noinline)) static plait_overlap overlap_strided(const plait_view *part,
                                                               const plait_view *whole,
                                                               uint64_t first) {
  extent a = extent_of(part), b = extent_of(whole);
  if (a.high < b.low || b.high < a.low) return PLAIT_DISJOINT;
  /* In a view that repeats its elements, one block's memory may be another's too. */
  if (is_range_of(part, whole, (int64_t)first))
    return part->count < whole->count && plait_view_overlaps_itself(whole) ? PLAIT_PARTIAL_OVERLAP
                                                                           : PLAIT_IN_PLACE;
  int64_t steps = SEARCH_STEPS;
  return share_a_byte(part, whole, &steps) ? PLAIT_PARTIAL_OVERLAP : PLAIT_DISJOINT;
}

plait_overlap plait_view_overlap(const plait_view *part, const plait_view *whole, uint64_t first) {
  if (!part->count) return PLAIT_DISJOINT;
  PLAIT_ASSERT(plait_dtype_equal(part->dtype, whole->dtype));
  if (part->dimension_count || whole->dimension_count) return overlap_strided(part, whole, first);
  uintptr_t a = (uintptr_t)part->base, b = (uintptr_t)whole->base;
  if (a >= b + plait_dtype_bytes(whole->dtype, whole->count) ||
      b >= a + plait_dtype_bytes(part->dtype, part->count))
    return PLAIT_DISJOINT;
  return (a - b) * 8 == first * plait_dtype_bits(part->dtype) ? PLAIT_IN_PLACE
                                                              : PLAIT_PARTIAL_OVERLAP;
}

typedef struct {
  extent bytes;
  const plait_view *view;
  size_t index;
  bool written;
  size_t next_written; /* the index, in the sorted list, of the next entry that is written */
} entry;

static int by_address(const void *a, const void *b) {
  uintptr_t left = ((const entry *)a)->bytes.low, right = ((const entry *)b)->bytes.low;
  return (left > right) - (left < right);
}

static plait_status sweep(entry *entries, size_t count) {
  qsort(entries, count, sizeof *entries, by_address);
  for (size_t i = count, next = count; i-- > 0;) {
    entries[i].next_written = next;
    if (entries[i].written) next = i;
  }
  int64_t steps = LIST_STEPS;
  for (size_t i = 0; i < count; i++) {
    const entry *a = &entries[i];
    for (size_t j = i;;) {
      j = a->written ? j + 1 : entries[j].next_written;
      if (j == count || entries[j].bytes.low > a->bytes.high) break;
      const entry *b = &entries[j];
      if (!share_a_byte(a->view, b->view, &steps)) continue;
      if (steps < 0)
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "too many tensors of the list interleave to rule out an overlap");
      return plait_fail(PLAIT_ERR_ARGUMENT, "%s[%zu] overlaps %s[%zu]", a->written ? "out" : "in",
                        a->index, b->written ? "out" : "in", b->index);
    }
  }
  return PLAIT_OK;
}

plait_status plait_views_check_disjoint(const plait_view *in, const plait_view *out, size_t count) {
  if (!count) return PLAIT_OK;
  entry *entries = calloc(count, 2 * sizeof *entries);
  if (!entries) return plait_fail_memory("checking a list of tensors");
  size_t used = 0;
  for (size_t i = 0; i < count; i++) {
    if (!out[i].count) continue;
    entries[used++] = (entry){extent_of(&out[i]), &out[i], i, true, 0};
    if (plait_view_overlap(&in[i], &out[i], 0) != PLAIT_IN_PLACE)
      entries[used++] = (entry){extent_of(&in[i]), &in[i], i, false, 0};
  }
  plait_status status = sweep(entries, used);
  free(entries);
  return status;
}

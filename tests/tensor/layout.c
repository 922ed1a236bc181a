/* Random strided tensors, and the naive way to find their elements. */
#include "tensor/layout.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include "tensor/check.h"

uint8_t storage[STORAGE_BYTES];

static layout draw(uint64_t *seed, DLDataType dtype) {
  layout l = {
      .dtype = dtype, .ndim = (int)random_below(seed, 5), .offset = random_between(seed, -24, 24)};
  bool lawless = random_below(seed, 3) == 0;
  int64_t stride = 1;
  for (int i = l.ndim - 1; i >= 0; i--) {
    l.shape[i] = random_between(seed, 1, l.ndim > 2 ? 4 : 12);
    if (random_below(seed, 3) == 0) stride += random_between(seed, 1, 8);
    l.strides[i] = lawless                 ? random_between(seed, -24, 24)
                   : random_below(seed, 6) ? stride
                                           : -stride;
    stride *= l.shape[i];
  }
  if (l.ndim > 1 && random_below(seed, 4) == 0) {
    uint64_t other = random_below(seed, (uint64_t)l.ndim);
    layout before = l;
    l.shape[0] = before.shape[other], l.strides[0] = before.strides[other];
    l.shape[other] = before.shape[0], l.strides[other] = before.strides[0];
  }
  return l;
}

/* Elements that are not whole bytes must come in packed runs that start on a byte. */
static bool is_drawn_well(const layout *l) {
  int64_t bits = plait_dtype_bits(l->dtype), run = 1, reach = 0;
  bool in_run = true;
  for (int i = l->ndim - 1; i >= 0; i--) {
    if (l->shape[i] == 1) continue;
    in_run &= l->strides[i] == run;
    run *= l->shape[i];
    reach += llabs(l->strides[i]) * l->shape[i] * bits / 8;
    if (!in_run && l->strides[i] * bits % 8) return false;
  }
  return reach < STORAGE_BYTES / 4;
}

layout random_layout(uint64_t *seed, DLDataType dtype) {
  layout l;
  do l = draw(seed, dtype);
  while (!is_drawn_well(&l));
  return l;
}

DLTensor tensor_of(layout *l) {
  return (DLTensor){storage,
                    {kDLCPU, 0},
                    l->ndim,
                    l->dtype,
                    l->shape,
                    l->strides,
                    (uint64_t)(STORAGE_BYTES / 2 + l->offset)};
}

plait_view view_of(layout l) {
  plait_view view;
  DLTensor tensor = tensor_of(&l);
  if (plait_view_init(&view, &tensor, "in", false) != PLAIT_OK)
    cr_assert_fail("%s", plait_last_error());
  return view;
}

int64_t count_of(const layout *l) {
  int64_t count = 1;
  for (int i = 0; i < l->ndim; i++) count *= l->shape[i];
  return count;
}

int64_t bit_of(const layout *l, int64_t element) {
  int64_t place = 0;
  for (int i = l->ndim - 1; i >= 0; i--) {
    place += element % l->shape[i] * l->strides[i];
    element /= l->shape[i];
  }
  return (STORAGE_BYTES / 2 + l->offset) * 8 + place * plait_dtype_bits(l->dtype);
}

bool repeats_a_bit(const layout *l) {
  for (int64_t i = 0; i < count_of(l); i++)
    for (int64_t j = 0, bit = bit_of(l, i); j < i; j++)
      if (llabs(bit - bit_of(l, j)) < plait_dtype_bits(l->dtype)) return true;
  return false;
}

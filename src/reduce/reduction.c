/* The plait_reduction objects, both built-in and user-defined, and binding one to a dtype. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "reduce/builtin.h"
#include "reduce/kernels.h"

/* A user's function for one dtype. */
typedef struct {
  DLDataType dtype;
  plait_reduce_fn function;
  void *user;
} binding;

struct plait_reduction {
  const char *name;
  uint64_t name_hash;
  plait_reduction_type type;
  binding *bindings;
  size_t binding_count;
};

#define BUILT_IN(kind, text)   \
  [PLAIT_REDUCTION_##kind] = { \
      .name = (text), .name_hash = PLAIT_REDUCTION_##kind, .type = PLAIT_REDUCTION_##kind}
static const plait_reduction built_in[] = {
    BUILT_IN(SUM, "sum"), BUILT_IN(PRODUCT, "prod"), BUILT_IN(MAX, "max"), BUILT_IN(MIN, "min"),
    BUILT_IN(AVG, "avg"), BUILT_IN(BAND, "band"),    BUILT_IN(BOR, "bor"), BUILT_IN(BXOR, "bxor")};

const char *plait_reduction_type_name(plait_reduction_type type) {
  return (size_t)type < PLAIT_LENGTH(built_in) ? built_in[type].name : NULL;
}

const plait_reduction *plait_reduction_find(const char *name) {
  for (size_t type = PLAIT_REDUCTION_SUM; name && type < PLAIT_LENGTH(built_in); type++)
    if (strcmp(name, built_in[type].name) == 0) return &built_in[type];
  plait_error_set(
      "no built-in reduction is called \"%.64s\"; there are sum, prod, min, max, avg, band, bor "
      "and bxor",
      name ? name : "");
  return NULL;
}

plait_reduction *plait_reduction_create(const char *name) {
  if (!name) {
    plait_error_set("a reduction's name is NULL");
    return NULL;
  }
  size_t size = strlen(name) + 1;
  plait_reduction *r = malloc(sizeof *r + size);
  if (!r) {
    (void)plait_fail_memory("a reduction");
    return NULL;
  }
  *r = (plait_reduction){.name = memcpy(r + 1, name, size),
                         .name_hash = plait_hash_bytes(PLAIT_REDUCTION_CUSTOM, name, size),
                         .type = PLAIT_REDUCTION_CUSTOM};
  return r;
}

void plait_reduction_destroy(plait_reduction *r) {
  if (!r || r->type != PLAIT_REDUCTION_CUSTOM) return;
  free(r->bindings);
  free(r);
}

plait_reduction_type plait_reduction_get_type(const plait_reduction *r) { return r ? r->type : 0; }

const char *plait_reduction_get_name(const plait_reduction *r) { return r ? r->name : NULL; }

static binding *find_binding(const plait_reduction *r, DLDataType dtype) {
  for (size_t i = 0; i < r->binding_count; i++)
    if (plait_dtype_equal(r->bindings[i].dtype, dtype)) return &r->bindings[i];
  return NULL;
}

static plait_status refuse_null(const char *name) {
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", name);
}

plait_status plait_reduction_set(plait_reduction *r, DLDataType dtype, plait_reduce_fn fn,
                                 void *user) {
  if (!r || !fn) return refuse_null(r ? "the function" : "the reduction");
  if (r->type != PLAIT_REDUCTION_CUSTOM)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is built in, and cannot be changed", r->name);
  if (!plait_dtype_is_usable(dtype)) return plait_dtype_refuse(dtype, r->name);
  binding *slot = find_binding(r, dtype);
  if (!slot) {
    binding *grown = realloc(r->bindings, (r->binding_count + 1) * sizeof *grown);
    if (!grown) return plait_fail_memory("a reduction's function");
    r->bindings = grown;
    slot = &grown[r->binding_count++];
  }
  *slot = (binding){dtype, fn, user};
  return PLAIT_OK;
}

static inline bool bind_built_in(plait_reducer *reducer, DLDataType dtype, plait_isa isa) {
  const plait_dtype_row *row = plait_dtype_find(dtype);
  if (!row || !plait_dtype_is_usable(dtype)) return false;
  int width = __builtin_ctz(row->bits), operand = PLAIT_OPERAND_INT2 + width - 1;
  int operation = reducer->type;
  reducer->reduce = plait_reduce_integers;
  if (row->family >= PLAIT_FAMILY_FLOAT16) {
    reducer->reduce = plait_reduce_narrow_floats;
    DLDataType partial = {kDLFloat, 32, dtype.lanes};
    if (!plait_dtype_is_usable(partial)) return false;
    reducer->partial_dtype = partial;
    operand = PLAIT_OPERAND_FLOAT32;
  } else if (row->family == PLAIT_FAMILY_FLOAT) {
    reducer->reduce = plait_reduce_floats;
    operand = row->bits == 32 ? PLAIT_OPERAND_FLOAT32 : PLAIT_OPERAND_FLOAT64;
  } else if (row->family == PLAIT_FAMILY_COMPLEX) {
    reducer->reduce = plait_reduce_floats;
    operand = row->bits == 64 ? PLAIT_OPERAND_COMPLEX64 : PLAIT_OPERAND_COMPLEX128;
  } else if (row->family == PLAIT_FAMILY_BOOL) {
    operand = PLAIT_OPERAND_BOOL;
  } else if (row->family == PLAIT_FAMILY_UNSIGNED) {
    if (operation == PLAIT_REDUCTION_MAX) operation = PLAIT_UNSIGNED_MAX;
    if (operation == PLAIT_REDUCTION_MIN) operation = PLAIT_UNSIGNED_MIN;
  }
  PLAIT_ASSERT(isa < PLAIT_ISA_AUTO && plait_kernels_by_isa[isa]);
  reducer->kernels = plait_kernels_by_isa[isa];
  reducer->row = row;
  reducer->operand = (uint8_t)operand;
  reducer->operation = (uint8_t)operation;
  return reducer->kernels->combine[operand][operation] != NULL;
}

static inline __attribute__((always_inline)) bool bind(plait_reducer *reducer,
                                                       const plait_reduction *r, DLDataType dtype,
                                                       plait_isa isa) {
  reducer->dtype = reducer->partial_dtype = dtype;
  reducer->type = r->type;
  reducer->name = r->name;
  reducer->name_hash = r->name_hash;
  if (r->type != PLAIT_REDUCTION_CUSTOM) return bind_built_in(reducer, dtype, isa);
  const binding *found = find_binding(r, dtype);
  if (!found) return false;
  reducer->reduce = plait_reduce_custom;
  reducer->function = found->function;
  reducer->user = found->user;
  return true;
}

int32_t plait_reduction_supports(const plait_reduction *r, DLDataType dtype) {
  plait_reducer reducer;
  return r && bind(&reducer, r, dtype, PLAIT_ISA_SCALAR);
}

__attribute__((cold, noinline)) static plait_status refuse_dtype(const plait_reduction *r,
                                                                 DLDataType dtype) {
  if (!plait_dtype_is_usable(dtype)) return plait_dtype_refuse(dtype, r->name);
  plait_dtype_text name = plait_dtype_describe(dtype);
  if (r->type == PLAIT_REDUCTION_CUSTOM)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "the reduction \"%s\" has no function for %s; plait_reduction_set adds one",
                      r->name, name.text);
  if (plait_reduction_supports(r, (DLDataType){dtype.code, dtype.bits, 1}))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "%s: dtype.lanes of %s is over the limit of %zu",
                      r->name, name.text, PLAIT_ELEMENT_MAX_BYTES / sizeof(float));
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "the reduction %s is not defined for %s", r->name,
                    name.text);
}

plait_status plait_reducer_init(plait_reducer *reducer, const plait_reduction *reduction,
                                DLDataType dtype, plait_isa isa) {
  if (!reduction) return refuse_null("the reduction");
  return bind(reducer, reduction, dtype, isa) ? PLAIT_OK : refuse_dtype(reduction, dtype);
}

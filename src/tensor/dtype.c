/* The one table of dtypes, and their names and numbers in other interfaces. */
#include "tensor/dtype.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

/* Name, PJRT's number, DLPack's code, bits, family, and the fields of a plait_minifloat. The codes
 * are numbers because DLPack 0.6 has no names for most of them. */
#define DTYPES(X)                                                       \
  X("bool", 1, 6, 8, BOOL, 0)                                           \
  X("int2", 24, 0, 2, SIGNED, 0)                                        \
  X("int4", 21, 0, 4, SIGNED, 0)                                        \
  X("int8", 2, 0, 8, SIGNED, 0)                                         \
  X("int16", 3, 0, 16, SIGNED, 0)                                       \
  X("int32", 4, 0, 32, SIGNED, 0)                                       \
  X("int64", 5, 0, 64, SIGNED, 0)                                       \
  X("uint2", 25, 1, 2, UNSIGNED, 0)                                     \
  X("uint4", 22, 1, 4, UNSIGNED, 0)                                     \
  X("uint8", 6, 1, 8, UNSIGNED, 0)                                      \
  X("uint16", 7, 1, 16, UNSIGNED, 0)                                    \
  X("uint32", 8, 1, 32, UNSIGNED, 0)                                    \
  X("uint64", 9, 1, 64, UNSIGNED, 0)                                    \
  X("float16", 10, 2, 16, FLOAT16, 0)                                   \
  X("float32", 11, 2, 32, FLOAT, 0)                                     \
  X("float64", 12, 2, 64, FLOAT, 0)                                     \
  X("bfloat16", 13, 4, 16, BFLOAT16, 0)                                 \
  X("complex64", 14, 5, 64, COMPLEX, 0)                                 \
  X("complex128", 15, 5, 128, COMPLEX, 0)                               \
  X("float8_e3m4", 27, 7, 8, MINIFLOAT, 4, 3, 0x6f, 0x70, 0x78)         \
  X("float8_e4m3", 26, 8, 8, MINIFLOAT, 3, 7, 0x77, 0x78, 0x7c)         \
  X("float8_e4m3b11fnuz", 18, 9, 8, MINIFLOAT, 3, 11, 0x7f, 0x80, 0x80) \
  X("float8_e4m3fn", 17, 10, 8, MINIFLOAT, 3, 7, 0x7e, 0x7f, 0x7f)      \
  X("float8_e4m3fnuz", 20, 11, 8, MINIFLOAT, 3, 8, 0x7f, 0x80, 0x80)    \
  X("float8_e5m2", 16, 12, 8, MINIFLOAT, 2, 15, 0x7b, 0x7c, 0x7e)       \
  X("float8_e5m2fnuz", 19, 13, 8, MINIFLOAT, 2, 16, 0x7f, 0x80, 0x80)   \
  X("float8_e8m0fnu", 28, 14, 8, EXPONENT, 0)                           \
  X("float4_e2m1fn", 29, 17, 4, MINIFLOAT, 1, 1, 0x7, 0x7, 0x8)

#define ROW(name, pjrt, code, bits, family, ...) \
  [pjrt] = {name, code, bits, PLAIT_FAMILY_##family, {__VA_ARGS__}},
const plait_dtype_row plait_dtype_rows[] = {DTYPES(ROW)};
static const plait_dtype_row *const rows = plait_dtype_rows;

#define ROW_INDEX(name, pjrt, code, bits, ...) [code][__builtin_ctz(bits)] = (pjrt),
const uint8_t plait_dtype_row_index[PLAIT_DTYPE_CODES][8] = {DTYPES(ROW_INDEX)};

/* These are indexed by Paddle's type numbers, and hold PJRT's. */
static const uint8_t paddle_dtypes[] = {11, 4, 5, 6, 2};
static const uint8_t paddle_precisions[] = {11, 2, 10};

plait_dtype_text plait_dtype_describe(DLDataType dtype) {
  plait_dtype_text name;
  const plait_dtype_row *row = plait_dtype_find(dtype);
  if (!row || !row->name)
    (void)snprintf(name.text, sizeof name.text, "dtype(code %u, bits %u, lanes %u)", dtype.code,
                   dtype.bits, dtype.lanes);
  else if (dtype.lanes == 1)
    (void)snprintf(name.text, sizeof name.text, "%s", row->name);
  else
    (void)snprintf(name.text, sizeof name.text, "%sx%u", row->name, dtype.lanes);
  return name;
}

plait_status plait_dtype_refuse(DLDataType dtype, const char *owner) {
  if (!dtype.bits) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: dtype.bits is 0", owner);
  if (!dtype.lanes) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: dtype.lanes is 0", owner);
  return plait_fail(PLAIT_ERR_UNSUPPORTED,
                    "%s: dtype.lanes makes one %s larger than the limit of %d bytes", owner,
                    plait_dtype_describe(dtype).text, PLAIT_ELEMENT_MAX_BYTES);
}

const char *plait_dtype_name(DLDataType dtype) {
  const plait_dtype_row *row = plait_dtype_find(dtype);
  return row && dtype.lanes == 1 ? row->name : NULL;
}

static plait_status refuse_null(const char *name) {
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", name);
}

static const char *skip_blanks(const char *text) { return text + strspn(text, " \t\r\n"); }

/* The lanes that the text after a dtype's name asks for, or 0. */
static uint16_t parse_lanes(const char *text) {
  unsigned long lanes = 1;
  if ((text[0] == 'x' || text[0] == 'X') && isdigit((unsigned char)text[1])) {
    char *end;
    lanes = strtoul(text + 1, &end, 10);
    text = end;
  }
  return *skip_blanks(text) || lanes > UINT16_MAX ? 0 : (uint16_t)lanes;
}

plait_status plait_dtype_from_name(const char *name, DLDataType *dtype) {
  if (!name || !dtype) return refuse_null(name ? "dtype" : "name");
  const char *text = skip_blanks(name);
  for (const plait_dtype_row *row = rows; row < rows + PLAIT_LENGTH(plait_dtype_rows); row++) {
    if (!row->name || strncasecmp(text, row->name, strlen(row->name)) != 0) continue;
    uint16_t lanes = parse_lanes(text + strlen(row->name));
    if (!lanes) continue;
    *dtype = (DLDataType){row->code, row->bits, lanes};
    return PLAIT_OK;
  }
  return plait_fail(PLAIT_ERR_UNSUPPORTED,
                    "no dtype is called \"%.64s\"; the names are NumPy's, as float32", name);
}

plait_status plait_dtype_from_pjrt(int32_t number, DLDataType *dtype) {
  enum { PJRT_INVALID = 0, PJRT_TOKEN = 23 };
  if (!dtype) return refuse_null("dtype");
  if (number == PJRT_INVALID || number == PJRT_TOKEN)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "PJRT type %d (%s) holds no data", number,
                      number == PJRT_TOKEN ? "token" : "invalid");
  if ((size_t)number >= PLAIT_LENGTH(plait_dtype_rows))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "PJRT type %d is none that plait knows", number);
  *dtype = (DLDataType){rows[number].code, rows[number].bits, 1};
  return PLAIT_OK;
}

static plait_status refuse_counterpart(DLDataType dtype, const char *what) {
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "there is no %s for %s", what,
                    plait_dtype_describe(dtype).text);
}

plait_status plait_dtype_to_pjrt(DLDataType dtype, int32_t *number) {
  if (!number) return refuse_null("number");
  if (!plait_dtype_name(dtype)) return refuse_counterpart(dtype, "PJRT type");
  *number = (int32_t)(plait_dtype_find(dtype) - rows);
  return PLAIT_OK;
}

static plait_status from_list(const uint8_t *list, size_t length, const char *what, int32_t number,
                              DLDataType *dtype) {
  if ((size_t)number < length) return plait_dtype_from_pjrt(list[number], dtype);
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "there is no dtype for %s %d", what, number);
}

static plait_status to_list(const uint8_t *list, size_t length, const char *what, DLDataType dtype,
                            int32_t *number) {
  if (!number) return refuse_null("number");
  for (size_t i = 0; i < length; i++) {
    if (dtype.lanes != 1 || plait_dtype_find(dtype) != &rows[list[i]]) continue;
    *number = (int32_t)i;
    return PLAIT_OK;
  }
  return refuse_counterpart(dtype, what);
}

plait_status plait_dtype_from_paddle(int32_t number, DLDataType *dtype) {
  return from_list(paddle_dtypes, sizeof paddle_dtypes, "Paddle dtype", number, dtype);
}

plait_status plait_dtype_to_paddle(DLDataType dtype, int32_t *number) {
  return to_list(paddle_dtypes, sizeof paddle_dtypes, "Paddle dtype", dtype, number);
}

plait_status plait_dtype_from_paddle_precision(int32_t number, DLDataType *dtype) {
  return from_list(paddle_precisions, sizeof paddle_precisions, "Paddle precision", number, dtype);
}

plait_status plait_dtype_to_paddle_precision(DLDataType dtype, int32_t *number) {
  return to_list(paddle_precisions, sizeof paddle_precisions, "Paddle precision", dtype, number);
}

plait_status plait_device_from_paddle_place(int32_t place, int32_t *device_type) {
  enum { PLACE_CPU, PLACE_GPU, PLACE_XPU };
  if (!device_type) return refuse_null("device_type");
  if (place != PLACE_CPU && place != PLACE_GPU)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "there is no DLPack device type for Paddle place %d (%s)", place,
                      place == PLACE_XPU ? "XPU" : "unknown");
  *device_type = place == PLACE_CPU ? kDLCPU : kDLCUDA;
  return PLAIT_OK;
}

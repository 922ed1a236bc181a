/* Managed tensors: deleters, versions and flags. */
#include "tensor/refusal.h"

TestSuite(managed, .timeout = 120);

#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    uint32_t major, minor;
  } version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

static const DLTensor *tensor;
static int deletions;

static void delete_plain(DLManagedTensor *self) { ++*(int *)self->manager_ctx; }
static void delete_versioned(struct DLManagedTensorVersioned *self) { ++*(int *)self->manager_ctx; }

static plait_status borrow(uint32_t major, uint64_t flags, uint8_t bits, plait_access access) {
  struct DLManagedTensorVersioned managed = {
      {major, 99}, &deletions, delete_versioned, flags, {.dtype = {kDLInt, bits, 1}}};
  deletions = 0;
  plait_status status = plait_versioned_borrow(&managed, access, &tensor);
  cr_expect_eq(tensor, status == PLAIT_OK ? &managed.dl_tensor : NULL);
  cr_expect_eq(deletions, 0);
  plait_versioned_release(&managed);
  cr_expect_eq(deletions, 1);
  return status;
}

Test(managed, the_deleter_runs_once_at_the_release) {
  DLManagedTensor managed = {.manager_ctx = &deletions, .deleter = delete_plain};
  cr_expect_eq(plait_managed_borrow(&managed, &tensor), PLAIT_OK);
  cr_expect_eq(tensor, &managed.dl_tensor);
  cr_expect_eq(deletions, 0);
  plait_managed_release(&managed);
  plait_managed_release(&(DLManagedTensor){.deleter = NULL});
  plait_versioned_release(&(struct DLManagedTensorVersioned){.deleter = NULL});
  plait_managed_release(NULL);
  plait_versioned_release(NULL);
  cr_expect_eq(deletions, 1);
}

Test(managed, a_read_only_tensor_or_a_copy_is_an_input_only) {
  cr_expect_eq(borrow(1, 0, 8, PLAIT_ACCESS_WRITE), PLAIT_OK);
  cr_expect_eq(borrow(1, 3, 8, PLAIT_ACCESS_READ), PLAIT_OK);
  expect_refusal(borrow(1, 1, 8, PLAIT_ACCESS_WRITE), PLAIT_ERR_ARGUMENT, "flags: a read-only");
  expect_refusal(borrow(1, 2, 8, PLAIT_ACCESS_WRITE), PLAIT_ERR_ARGUMENT, "flags: a copy");
}

Test(managed, what_would_be_misread_is_refused) {
  cr_expect_eq(borrow(1, 4, 8, PLAIT_ACCESS_READ), PLAIT_OK);
  expect_refusal(borrow(1, 4, 4, PLAIT_ACCESS_READ), PLAIT_ERR_UNSUPPORTED, "int4 is padded");
  expect_refusal(borrow(2, 0, 8, PLAIT_ACCESS_READ), PLAIT_ERR_UNSUPPORTED, "DLPack 2.99");
  expect_refusal(borrow(1, 0, 8, 2), PLAIT_ERR_ARGUMENT, "access is 2");
  expect_refusal(plait_managed_borrow(NULL, &tensor), PLAIT_ERR_ARGUMENT, "NULL");
  expect_refusal(plait_versioned_borrow(NULL, PLAIT_ACCESS_READ, NULL), PLAIT_ERR_ARGUMENT, "NULL");
}

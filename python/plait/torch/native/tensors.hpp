// PyTorch's tensors and lists of them, in the forms that the library takes.
#pragma once

#include <ATen/ATen.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <vector>

#include "errors.hpp"

namespace plait_torch {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Counts = std::vector<int64_t>;

// Within its scope, operators see only a tensor's memory. So they may write to a parameter or to an
// inference tensor, on any thread, and call no Python.
class PlainDispatch {
  at::AutoDispatchBelowADInplaceOrView no_autograd_;
  c10::impl::ExcludeDispatchKeyGuard no_python_{c10::python_ks};
};

// Refuses a tensor unless it is an array of elements that lie within its storage.
void check_dense(const Tensor &tensor);

// A dtype that plait does not know is given as unsigned integers of its size.
DLDataType dtype_of(const Tensor &tensor);
// It points into the tensor, for the shape and strides too.
DLTensor describe(const Tensor &tensor);

// Describes a tensor as bytes, in the row-major order of its elements.
class BytesOf {
 public:
  explicit BytesOf(const Tensor &tensor);
  BytesOf(const BytesOf &) = delete;
  BytesOf &operator=(const BytesOf &) = delete;

  const DLTensor *get() const { return &described_; }

 private:
  c10::SmallVector<int64_t, 8> shape_, strides_;
  DLTensor described_;
};

// These go by each tensor's first and last byte, so tensors that interleave count as overlapping.
bool overlap(const Tensor &a, const Tensor &b);
bool any_overlap(const Tensors &tensors);

// Uninitialised, contiguous tensors on the host, with the dtype of `model`.
Tensor new_like(const Tensor &model, at::IntArrayRef sizes);
Tensor contiguous_copy(const Tensor &tensor);

// Copies in row-major order between tensors of one dtype and length, which may overlap.
void copy_elements(const Tensor &to, const Tensor &from);

Counts lengths_of(const Tensors &tensors);
bool all_equal(const Counts &counts);
// Room for the tensors of a list end to end, and copies between that and the list.
Tensor new_flat(const Tensors &tensors);
Tensor pack(const Tensors &tensors);
void unpack(const Tensor &flat, const Tensors &tensors);

}  // namespace plait_torch

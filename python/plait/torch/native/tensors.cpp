#include "tensors.hpp"

#include <ATen/DLConvertor.h>
#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

namespace plait_torch {
namespace {

// The number of elements of the storage from a tensor's first to its last.
int64_t span_of(const Tensor &tensor) {
  if (tensor.numel() == 0 || tensor.is_contiguous()) return tensor.numel();
  int64_t span = 1;
  for (int64_t i = 0; i < tensor.dim(); i++) span += (tensor.size(i) - 1) * tensor.stride(i);
  return span;
}

struct Extent {
  explicit Extent(const Tensor &tensor)
      : begin(reinterpret_cast<uintptr_t>(tensor.data_ptr())),
        end(begin + span_of(tensor) * tensor.element_size()) {}

  uintptr_t begin, end;
};

bool has_data(const Tensor &tensor) {
  try {
    return tensor.has_storage() && (tensor.numel() == 0 || tensor.storage().data());
  } catch (const c10::Error &) {  // fake and functional tensors refuse to be asked
    return false;
  }
}

DLDataType look_up_dtype(const Tensor &tensor) {
  if (tensor.is_complex() && tensor.element_size() == 4) {
    bool is_half = tensor.scalar_type() == at::kComplexHalf;
    return {static_cast<uint8_t>(is_half ? kDLFloat : kDLBfloat), 16, 2};
  }
  try {
    return at::getDLDataType(tensor);
  } catch (const c10::Error &) {  // this release's DLPack has no code for it
    auto bits = static_cast<uint8_t>(8 * tensor.element_size());
    DLDataType named{};
    plait_dtype_from_name(c10::toString(tensor.scalar_type()), &named);
    return named.bits == bits ? named : DLDataType{kDLUInt, bits, 1};
  }
}

bool is_plain_array(const Tensor &tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

// Calls `plain` with a tensor and the address of its place in `flat`, or `strided` with a view.
template <typename Plain, typename Strided>
void for_each_block(const Tensor &flat, const Tensors &tensors, Plain plain, Strided strided) {
  int64_t offset = 0;
  for (const Tensor &tensor : tensors) {
    if (tensor.numel() == 0) continue;
    if (is_plain_array(tensor))
      plain(tensor, static_cast<char *>(flat.data_ptr()) + offset * flat.element_size());
    else
      strided(tensor, flat.narrow(0, offset, tensor.numel()).view(tensor.sizes()));
    offset += tensor.numel();
  }
}

}  // namespace

void check_dense(const Tensor &tensor) {
  if (!tensor.defined()) refuse("a tensor is undefined");
  const char *kind = tensor.is_quantized() ? "quantised"
                     : tensor.is_nested()  ? "nested"
                     : tensor.is_meta()    ? "meta"
                                           : nullptr;
  if (kind) fail(PLAIT_ERR_UNSUPPORTED, "plait cannot communicate a ", kind, " tensor");
  if (tensor.layout() != at::kStrided)
    fail(PLAIT_ERR_UNSUPPORTED, "this call cannot take a tensor of layout ", tensor.layout());
  if (!has_data(tensor))
    refuse("a tensor has no data: its storage was freed, or it is a subclass that wraps others");
  size_t needed = (tensor.storage_offset() + span_of(tensor)) * tensor.element_size();
  if (tensor.numel() > 0 && needed > tensor.storage().nbytes())
    refuse("a tensor reaches to byte ", needed, " of a storage that was resized to ",
           tensor.storage().nbytes());
}

DLDataType dtype_of(const Tensor &tensor) {
  static std::array<std::atomic<DLDataType>, static_cast<size_t>(at::ScalarType::NumOptions)> known;
  std::atomic<DLDataType> &entry = known[static_cast<size_t>(tensor.scalar_type())];
  if (entry.load().lanes == 0) entry = look_up_dtype(tensor);
  return entry;
}

DLTensor describe(const Tensor &tensor) {
  return {tensor.data_ptr(),
          {kDLCPU, 0},
          static_cast<int32_t>(tensor.dim()),
          dtype_of(tensor),
          const_cast<int64_t *>(tensor.sizes().data()),
          const_cast<int64_t *>(tensor.strides().data()),
          0};
}

BytesOf::BytesOf(const Tensor &tensor) : described_(describe(tensor)) {
  bool contiguous = tensor.is_contiguous();
  for (int64_t i = 0; !contiguous && i < tensor.dim(); i++) {
    shape_.push_back(tensor.size(i));
    strides_.push_back(tensor.stride(i) * tensor.element_size());
  }
  shape_.push_back(tensor.element_size() * (contiguous ? tensor.numel() : 1));
  strides_.push_back(1);
  described_.ndim = static_cast<int32_t>(shape_.size());
  described_.dtype = {kDLUInt, 8, 1};
  described_.shape = shape_.data();
  described_.strides = strides_.data();
}

bool overlap(const Tensor &a, const Tensor &b) {
  Extent first(a), second(b);
  return std::max(first.begin, second.begin) < std::min(first.end, second.end);
}

bool any_overlap(const Tensors &tensors) {
  c10::SmallVector<Extent, 8> extents;
  for (const Tensor &tensor : tensors)
    if (tensor.numel() > 0) extents.emplace_back(tensor);
  std::sort(extents.begin(), extents.end(), [](Extent a, Extent b) { return a.begin < b.begin; });
  auto reaches_into = [](Extent a, Extent b) { return a.end > b.begin; };
  return std::adjacent_find(extents.begin(), extents.end(), reaches_into) != extents.end();
}

Tensor new_like(const Tensor &model, at::IntArrayRef sizes) {
  return at::detail::empty_cpu(sizes, model.scalar_type());
}

Tensor contiguous_copy(const Tensor &tensor) {
  Tensor copy = new_like(tensor, tensor.sizes());
  copy_elements(copy, tensor);
  return copy;
}

void copy_elements(const Tensor &to, const Tensor &from) {
  if (to.numel() == 0) return;
  if (is_plain_array(to) && is_plain_array(from)) {
    std::memmove(to.data_ptr(), from.data_ptr(), to.nbytes());
    return;
  }
  Tensor target = to, source = overlap(to, from) ? contiguous_copy(from) : from;
  // PyTorch cannot copy most of its narrow dtypes as they are.
  if (to.element_size() == 1 && !to.is_neg() && !source.is_neg()) {
    target = target.view(at::kByte);
    source = source.view(at::kByte);
  }
  target.copy_(source.reshape(target.sizes()));
}

Counts lengths_of(const Tensors &tensors) {
  Counts lengths;
  lengths.reserve(tensors.size());
  for (const Tensor &tensor : tensors) lengths.push_back(tensor.numel());
  return lengths;
}

bool all_equal(const Counts &counts) {
  return std::adjacent_find(counts.begin(), counts.end(), std::not_equal_to<>()) == counts.end();
}

Tensor new_flat(const Tensors &tensors) {
  int64_t length = 0;
  for (const Tensor &tensor : tensors) length += tensor.numel();
  return new_like(tensors.front(), {length});
}

Tensor pack(const Tensors &tensors) {
  Tensor flat = new_flat(tensors);
  for_each_block(
      flat, tensors,
      [](const Tensor &from, char *to) { std::memcpy(to, from.data_ptr(), from.nbytes()); },
      [](const Tensor &from, const Tensor &to) { copy_elements(to, from); });
  return flat;
}

void unpack(const Tensor &flat, const Tensors &tensors) {
  for_each_block(
      flat, tensors,
      [](const Tensor &to, char *from) { std::memcpy(to.data_ptr(), from, to.nbytes()); },
      copy_elements);
}

}  // namespace plait_torch

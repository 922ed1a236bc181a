// Checks of arguments that several calls share, and ways around overlaps that the library refuses.
#pragma once

#include "call.hpp"

namespace plait_torch {

template <typename Item>
const Item &only(const std::vector<Item> &items) {
  if (items.size() != 1) refuse("this call takes a list of one, not of ", items.size());
  return items.front();
}

void check_dense(const Tensors &tensors);
// The tensors must be dense, as many as `count`, and of the model's dtype.
void check_list(const Tensors &tensors, size_t count, const Tensor &model);
// One tensor from each of a rank's devices, which all stand for the same: at least one, and alike.
void check_replicas(const Tensors &tensors);
void check_pairs(const Tensors &outputs, const Tensors &inputs);
int32_t checked_root(Group group, int64_t root);

Tensors concatenate(const TensorLists &lists);
Tensors contiguous_copies(const Tensors &tensors);
// A step that copies each of `from` to its place in `to`, in order.
void then_copy(Requests &requests, const Tensors &to, const Tensors &from);
// A step that copies one of the replicas to the others.
void then_replicate(Requests &requests, const Tensors &replicas, size_t source);

// Whether a list with a block for each rank is better served by one collective for each block, than
// by one for all that needs a copy of the list. It depends only on what all ranks know.
bool is_worth_a_call_for_each(const Tensors &blocks);

// For pairs of a block and a tensor that has a block for each rank. Whether any of them overlap,
// other than by a block being in its own place.
bool overlap_out_of_place(Group group, const Tensors &blocks, const Tensors &wholes);

}  // namespace plait_torch

#include "arguments.hpp"

namespace plait_torch {

void check_dense(const Tensors &tensors) {
  for (const Tensor &tensor : tensors) check_dense(tensor);
}

void check_list(const Tensors &tensors, size_t count, const Tensor &model) {
  if (tensors.size() != count)
    refuse("the list has ", tensors.size(), " tensors for ", count, " ranks");
  check_dense(tensors);
  for (const Tensor &tensor : tensors)
    if (tensor.scalar_type() != model.scalar_type())
      refuse("the tensors mix ", model.scalar_type(), " and ", tensor.scalar_type());
}

void check_replicas(const Tensors &tensors) {
  if (tensors.empty()) refuse("the list of tensors is empty");
  check_list(tensors, tensors.size(), tensors.front());
  for (const Tensor &tensor : tensors)
    if (tensor.sizes() != tensors.front().sizes())
      refuse("the tensors mix the shapes ", tensors.front().sizes(), " and ", tensor.sizes());
}

void check_pairs(const Tensors &outputs, const Tensors &inputs) {
  if (outputs.size() != inputs.size())
    refuse("there are ", outputs.size(), " outputs for ", inputs.size(), " inputs");
  check_dense(inputs);
  check_dense(outputs);
  for (size_t i = 0; i < inputs.size(); i++)
    if (outputs[i].scalar_type() != inputs[i].scalar_type())
      refuse("the input is ", inputs[i].scalar_type(), ", but the output is ",
             outputs[i].scalar_type());
}

int32_t checked_root(Group group, int64_t root) {
  if (root < 0 || root >= group.size)
    refuse("the root is ", root, ", but the ranks are 0 to ", group.size - 1);
  return static_cast<int32_t>(root);
}

Tensors concatenate(const TensorLists &lists) {
  Tensors all;
  for (const Tensors &list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Tensors contiguous_copies(const Tensors &tensors) {
  Tensors copies;
  copies.reserve(tensors.size());
  for (const Tensor &tensor : tensors) copies.push_back(contiguous_copy(tensor));
  return copies;
}

void then_copy(Requests &requests, const Tensors &to, const Tensors &from) {
  requests.then([to, from] {
    for (size_t i = 0; i < to.size(); i++)
      if (!to[i].is_same(from[i])) copy_elements(to[i], from[i]);
  });
}

void then_replicate(Requests &requests, const Tensors &replicas, size_t source) {
  if (replicas.size() > 1)
    then_copy(requests, replicas, Tensors(replicas.size(), replicas[source]));
}

bool is_worth_a_call_for_each(const Tensors &blocks) {
  constexpr size_t kMostRanks = 8, kLeastMeanBytes = 256 << 10;
  size_t bytes = 0;
  for (const Tensor &block : blocks) bytes += block.nbytes();
  return blocks.size() <= kMostRanks && bytes >= blocks.size() * kLeastMeanBytes;
}

bool overlap_out_of_place(Group group, const Tensors &blocks, const Tensors &wholes) {
  Tensors distinct = wholes;
  for (size_t i = 0; i < blocks.size(); i++) {
    const Tensor &block = blocks[i], &whole = wholes[i];
    bool in_place =
        block.is_contiguous() && whole.is_contiguous() &&
        static_cast<char *>(whole.data_ptr()) + group.rank * block.nbytes() == block.data_ptr();
    if (!in_place) distinct.push_back(block);
  }
  return any_overlap(distinct);
}

}  // namespace plait_torch

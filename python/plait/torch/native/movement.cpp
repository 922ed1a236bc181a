// The collectives that only move data, and that the library has too.
#include "arguments.hpp"

namespace plait_torch {
namespace {

using c10d::OpType;

// The blocks, one for each rank, must not overlap each other.
void allgather_blocks(Requests &requests, Group group, const Tensor &own, const Tensors &blocks) {
  if (is_worth_a_call_for_each(blocks) && own.numel() == blocks[group.rank].numel()) {
    copy_elements(blocks[group.rank], own);
    for (int32_t root = 0; root < group.size; root++)
      requests.start(plait_broadcast, blocks[root], root);
    return;
  }
  Tensor flat = new_flat(blocks);
  Counts counts = lengths_of(blocks);
  if (all_equal(counts))
    requests.start(plait_allgather, own, flat);
  else
    requests.start(plait_allgatherv, own, flat, counts.data());
  requests.then([flat, blocks] { unpack(flat, blocks); });
}

// For inputs, and for each rank a list of as many outputs.
void allgather_lists(Requests &requests, Group group, const Tensors &in, const Tensors &out) {
  Tensors all = out;
  if (in.size() > 1) all.insert(all.end(), in.begin(), in.end());
  bool overlaps = any_overlap(all);
  Tensors places = overlaps ? contiguous_copies(out) : out;
  for (size_t i = 0; i < in.size(); i++) {
    Tensors blocks;
    for (size_t place = i; place < out.size(); place += in.size()) blocks.push_back(places[place]);
    allgather_blocks(requests, group, in[i], blocks);
  }
  if (overlaps) then_copy(requests, out, places);
}

// The number of elements for each rank. Without `rows` the tensor is split evenly.
Counts split_rows(Group group, const Tensor &tensor, const Counts &rows) {
  int64_t length = tensor.dim() > 0 ? tensor.size(0) : 1;
  if (rows.empty()) {
    if (tensor.numel() % group.size != 0)
      refuse(length, " rows cannot be split evenly among ", group.size, " ranks");
    Counts even(group.size, tensor.numel() / group.size);
    return even;
  }
  if (rows.size() != static_cast<size_t>(group.size))
    refuse("there are ", rows.size(), " split sizes for ", group.size, " ranks");
  Counts counts;
  int64_t left = length;
  for (int64_t count : rows) {
    if (count < 0 || count > left) break;
    left -= count;
    counts.push_back(count == 0 ? 0 : count * (tensor.numel() / length));
  }
  if (left != 0 || counts.size() != rows.size())
    refuse("the split sizes ", at::IntArrayRef(rows), " do not add up to the ", length, " rows");
  return counts;
}

}  // namespace

Call broadcast(Group group, const Tensors &tensors, int64_t root, int64_t root_tensor) {
  check_replicas(tensors);
  auto index = static_cast<size_t>(root_tensor);
  if (index >= tensors.size())
    refuse("the root tensor is number ", root_tensor, " in a list of ", tensors.size());
  auto body = [from = checked_root(group, root), index](Requests &requests, const Tensors &,
                                                        const Tensors &out) {
    requests.start(plait_broadcast, out[index], from);
    then_replicate(requests, out, index);
  };
  return {"broadcast", OpType::BROADCAST, tensors, tensors, body, false, 1, 1};
}

// As with gloo, a rank may give several inputs. Each list of outputs then gets all inputs of rank
// 0, then all of rank 1, and so on.
Call allgather(Group group, const TensorLists &outputs, const Tensors &inputs) {
  check_replicas(inputs);
  if (outputs.size() != inputs.size())
    refuse("there are ", outputs.size(), " lists for ", inputs.size(), " tensors");
  for (const Tensors &list : outputs) {
    check_list(list, inputs.size() * group.size, inputs[0]);
    if (inputs.size() > 1 && lengths_of(list) != Counts(list.size(), inputs[0].numel()))
      refuse("with several inputs, every output must have their length");
  }
  auto body = [group](Requests &requests, const Tensors &in, const Tensors &out) {
    Tensors first(out.begin(), out.begin() + static_cast<ptrdiff_t>(in.size()) * group.size);
    allgather_lists(requests, group, in, first);
    if (in.size() > 1) then_copy(requests, out, concatenate(TensorLists(in.size(), first)));
  };
  Call call{"all_gather", OpType::ALLGATHER, inputs, concatenate(outputs), body};
  call.output_lists = outputs.size();
  return call;
}

// Here `outputs` has a list for each rank, with a tensor for each input.
Call allgather_coalesced(Group group, const TensorLists &outputs, const Tensors &inputs) {
  if (outputs.size() != static_cast<size_t>(group.size))
    refuse("there are ", outputs.size(), " lists for ", group.size, " ranks");
  for (const Tensors &list : outputs) check_pairs(list, inputs);
  auto body = [group](Requests &requests, const Tensors &in, const Tensors &out) {
    allgather_lists(requests, group, in, out);
  };
  Call call{"all_gather", OpType::ALLGATHER_COALESCED, inputs, concatenate(outputs), body};
  call.output_lists = outputs.size();
  return call;
}

Call allgather_single(Group group, const Tensors &outputs, const Tensors &inputs) {
  check_pairs(outputs, inputs);
  auto body = [group](Requests &requests, const Tensors &in, const Tensors &out) {
    Tensors blocks = overlap_out_of_place(group, in, out) ? contiguous_copies(in) : in;
    for (size_t i = 0; i < out.size(); i++) requests.start(plait_allgather, blocks[i], out[i]);
  };
  return {"all_gather", OpType::_ALLGATHER_BASE, inputs, outputs, body, false, 1, group.size};
}

// One rank may give split sizes where another gives none. So it is always the uneven collective,
// and is never cut into chunks.
Call alltoall_single(Group group, const Tensor &output, const Tensor &input,
                     const Counts &output_rows, const Counts &input_rows) {
  Call call{"all_to_all", OpType::ALLTOALL_BASE, {input}, {output}, nullptr};
  check_pairs(call.outputs, call.inputs);
  split_rows(group, input, input_rows);
  split_rows(group, output, output_rows);
  call.body = [=](Requests &requests, const Tensors &in, const Tensors &out) {
    requests.start(plait_alltoallv, overlap(in[0], out[0]) ? contiguous_copy(in[0]) : in[0],
                   split_rows(group, in[0], input_rows).data(), out[0],
                   split_rows(group, out[0], output_rows).data());
  };
  return call;
}

Call gather_single(Group group, const Tensor &output, const Tensor &input, int64_t root) {
  Call call{"gather", OpType::GATHER, {input}, {}, nullptr};
  int32_t to = checked_root(group, root);
  check_dense(input);
  if (group.rank == to) {
    call.outputs = {output};
    check_pairs(call.outputs, call.inputs);
  }
  call.body = [group, to](Requests &requests, const Tensors &in, const Tensors &out) {
    bool overlaps = !out.empty() && overlap_out_of_place(group, in, out);
    requests.start(plait_gather, overlaps ? contiguous_copy(in[0]) : in[0],
                   out.empty() ? Tensor() : out[0], to);
  };
  return call;
}

}  // namespace plait_torch

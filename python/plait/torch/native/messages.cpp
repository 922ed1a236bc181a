// Send and receive, and the collectives that are made of them.
#include "arguments.hpp"

namespace plait_torch {
namespace {

using c10d::OpType;

// The root's list of blocks. The other ranks have none.
Tensors blocks_of_root(Group group, const TensorLists &lists, const Tensor &own, int32_t root) {
  check_dense(own);
  if (group.rank != root) return {};
  const Tensors &blocks = only(lists);
  check_list(blocks, group.size, own);
  if (blocks[root].numel() != own.numel())
    refuse("the root's tensor has ", own.numel(), " elements, but its place in the list has ",
           blocks[root].numel());
  return blocks;
}

// No rank knows all the lengths of these calls, so none could choose a collective for them. An
// empty collective checks that the ranks agree on the call, and the blocks travel as messages,
// straight to their places.
template <typename StartMessages, typename Collective, typename... Root>
void move_blocks(Requests &requests, StartMessages messages, Collective collective, Root... root) {
  int64_t length = 0;
  const DLTensor empty{nullptr, {kDLCPU, 0}, 1, {kDLUInt, 8, 1}, &length, nullptr, 0};
  requests.start(collective, &empty, &empty, root...);
  try {
    messages();
  } catch (...) {  // the others go on with their messages, which the next call would take
    requests.communicator().abort();
    throw;
  }
}

}  // namespace

Call gather(Group group, const TensorLists &outputs, const Tensors &inputs, int64_t root) {
  int32_t to = checked_root(group, root);
  auto body = [group, to](Requests &requests, const Tensors &in, const Tensors &out) {
    auto messages = [&] {
      if (group.rank != to) return requests.start(plait_send, in[0], to, kBlockTag);
      bool overlaps = any_overlap(out);
      Tensors places = overlaps ? contiguous_copies(out) : out;
      copy_elements(places[to], in[0]);  // first, since it may lie in another rank's place
      for (int32_t rank = 0; rank < group.size; rank++)
        if (rank != to) requests.start(plait_recv, places[rank], rank, kBlockTag);
      if (overlaps) then_copy(requests, out, places);
    };
    move_blocks(requests, messages, plait_gather, to);
  };
  return {"gather", OpType::GATHER, inputs, blocks_of_root(group, outputs, only(inputs), to), body};
}

Call scatter(Group group, const Tensors &outputs, const TensorLists &inputs, int64_t root) {
  int32_t from = checked_root(group, root);
  auto body = [group, from](Requests &requests, const Tensors &in, const Tensors &out) {
    auto messages = [&] {
      if (group.rank != from) return requests.start(plait_recv, out[0], from, kBlockTag);
      for (int32_t rank = 0; rank < group.size; rank++)
        if (rank != from) requests.start(plait_send, in[rank], rank, kBlockTag);
      then_copy(requests, out, {in[from]});  // last, since it may overwrite another rank's block
    };
    move_blocks(requests, messages, plait_scatter, from);
  };
  Tensors blocks = blocks_of_root(group, inputs, only(outputs), from);
  return {"scatter", OpType::SCATTER, blocks, outputs, body};
}

Call alltoall(Group group, const Tensors &outputs, const Tensors &inputs) {
  if (inputs.empty()) refuse("the list of inputs is empty");
  check_list(inputs, group.size, inputs[0]);
  check_list(outputs, group.size, inputs[0]);
  if (inputs[group.rank].numel() != outputs[group.rank].numel())
    refuse("this rank sends itself ", inputs[group.rank].numel(), " elements, but receives ",
           outputs[group.rank].numel());
  auto body = [group](Requests &requests, const Tensors &in, const Tensors &out) {
    auto messages = [&] {
      bool overlaps = any_overlap(concatenate({in, out}));
      Tensors places = overlaps ? contiguous_copies(out) : out;
      for (int32_t step = 1; step < group.size; step++) {
        int32_t to = (group.rank + step) % group.size;
        int32_t from = (group.rank - step + group.size) % group.size;
        requests.start(plait_recv, places[from], from, kBlockTag);
        requests.start(plait_send, in[to], to, kBlockTag);
      }
      copy_elements(places[group.rank], in[group.rank]);
      if (overlaps) then_copy(requests, out, places);
    };
    move_blocks(requests, messages, plait_alltoall);
  };
  return {"all_to_all", OpType::ALLTOALL, inputs, outputs, body};
}

// As with gloo, a message is bytes, and a receive may have room to spare.

Call send(const Tensors &tensors, int32_t to, int32_t tag) {
  check_dense(only(tensors));
  auto body = [to, tag](Requests &requests, const Tensors &in, const Tensors &) {
    requests.keep_alive(in[0]);
    requests.start(plait_send, BytesOf(in[0]).get(), to, tag);
  };
  Call call{"send", OpType::SEND, tensors, {}, body};
  call.peer = to;
  return call;
}

Call receive(const Tensors &tensors, int32_t from, int32_t tag) {
  check_dense(only(tensors));
  auto body = [from, tag](Requests &requests, const Tensors &, const Tensors &out) {
    requests.keep_alive(out[0]);
    requests.start(plait_recv_up_to, BytesOf(out[0]).get(), from, tag, &requests.received);
  };
  if (from == PLAIT_ANY_SOURCE)
    return {"recvAnySource", OpType::RECVANYSOURCE, tensors, tensors, body};
  Call call{"recv", OpType::RECV, tensors, tensors, body};
  call.peer = from;
  return call;
}

}  // namespace plait_torch

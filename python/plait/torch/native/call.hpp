// One of PyTorch's operations, described. The functions that make one check its arguments, and
// throw if they are wrong. They send nothing.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "requests.hpp"

namespace plait_torch {

// Starts the requests. Its tensors are the call's, or stand-ins for them that are on the host and
// are not conjugate or negative views.
using Body = std::function<void(Requests &, const Tensors &inputs, const Tensors &outputs)>;

struct Call {
  const char *name;  // gloo's name for it, in profiles
  c10d::OpType type;
  Tensors inputs, outputs;  // a call that works in place has the same tensors in both
  Body body;

  // Whether the body waits, so that it must run on a thread of the pool.
  bool blocks = false;
  // If the body may be run on the same part of every block of one input and one output, the
  // numbers of blocks that they have. Otherwise 0.
  int64_t input_blocks = 0, output_blocks = 0;
  // The value of the call's future is the outputs, divided among so many lists if more than one.
  size_t output_lists = 1;
  // The other rank of a message, if it is known.
  int32_t peer = -1;
};

// Negative tags are the backend's own. gloo refuses them too.
enum : int32_t { kMonitoredBarrierTag = -1, kBlockTag = -2 };

using TensorLists = std::vector<Tensors>;

struct Group {
  int rank, size;
};

// ---- reductions.cpp ----

Call allreduce(const Tensors &tensors, const c10d::ReduceOp &op);
Call allreduce_coalesced(const Tensors &tensors, const c10d::ReduceOp &op);
Call reduce(Group group, const Tensors &tensors, const c10d::ReduceOp &op, int64_t root);
Call reduce_scatter(Group group, const Tensors &outputs, const TensorLists &inputs,
                    const c10d::ReduceOp &op);
Call reduce_scatter_single(Group group, const Tensors &outputs, const Tensors &inputs,
                           const c10d::ReduceOp &op);

// ---- sparse.cpp ----

Call allreduce_sparse(Group group, const Tensors &tensors, const c10d::ReduceOp &op);

// ---- movement.cpp ----

Call broadcast(Group group, const Tensors &tensors, int64_t root, int64_t root_tensor);
Call allgather(Group group, const TensorLists &outputs, const Tensors &inputs);
Call allgather_coalesced(Group group, const TensorLists &outputs, const Tensors &inputs);
Call allgather_single(Group group, const Tensors &outputs, const Tensors &inputs);
Call alltoall_single(Group group, const Tensor &output, const Tensor &input,
                     const Counts &output_rows, const Counts &input_rows);
Call gather_single(Group group, const Tensor &output, const Tensor &input, int64_t root);

// ---- messages.cpp ----

Call gather(Group group, const TensorLists &outputs, const Tensors &inputs, int64_t root);
Call scatter(Group group, const Tensors &outputs, const TensorLists &inputs, int64_t root);
Call alltoall(Group group, const Tensors &outputs, const Tensors &inputs);
Call send(const Tensors &tensors, int32_t to, int32_t tag);
// `from` may be PLAIT_ANY_SOURCE.
Call receive(const Tensors &tensors, int32_t from, int32_t tag);

// ---- staging.cpp ----

// Gives the call's body the stand-ins that it needs. For an accelerator's tensors, the work that
// the caller's streams have at this moment comes before the call.
void stage_if_needed(Call &call);

}  // namespace plait_torch

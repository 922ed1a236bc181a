// The collectives that reduce dense tensors.
#include <algorithm>

#include "arguments.hpp"

namespace plait_torch {
namespace {

using c10d::OpType;
using c10d::ReduceOp;

const plait_reduction *find_reduction(ReduceOp::RedOpType op) {
  static const plait_reduction *const sum = plait_reduction_find("sum");
  switch (op) {
    case ReduceOp::SUM:
    case ReduceOp::PREMUL_SUM:
      return sum;
    case ReduceOp::AVG:
      return plait_reduction_find("avg");
    case ReduceOp::PRODUCT:
      return plait_reduction_find("prod");
    case ReduceOp::MIN:
      return plait_reduction_find("min");
    case ReduceOp::MAX:
      return plait_reduction_find("max");
    case ReduceOp::BAND:
      return plait_reduction_find("band");
    case ReduceOp::BOR:
      return plait_reduction_find("bor");
    case ReduceOp::BXOR:
      return plait_reduction_find("bxor");
    default:
      fail(PLAIT_ERR_UNSUPPORTED, "plait does not know ReduceOp number ", static_cast<int>(op));
  }
}

template <typename Integer>
void divide_elements(const Tensor &sums, int divisor) {
  auto *first = static_cast<Integer *>(sums.data_ptr());
  std::for_each(first, first + sums.numel(), [&](Integer &sum) { sum /= Integer(divisor); });
}

// A ReduceOp for one dtype, as a reduction of the library's with local work before and after it.
// PREMUL_SUM scales the input. AVG of integers sums in 64 bits, and divides towards zero.
// Floats that plait does not know are reduced as float32.
class Reduction {
 public:
  Reduction(const ReduceOp &op, const Tensor &model)
      : is_integer_mean_(op.op_ == ReduceOp::AVG && at::isIntegralType(model.scalar_type(), false)),
        is_unknown_float_(model.is_floating_point() && dtype_of(model).code == kDLUInt),
        function_(find_reduction(is_integer_mean_ ? ReduceOp::SUM : op.op_)) {
    bool is_linear = op.op_ == ReduceOp::SUM || op.op_ == ReduceOp::AVG;
    if (op.op_ == ReduceOp::PREMUL_SUM) {
      if (!model.is_floating_point() && !model.is_complex())
        fail(PLAIT_ERR_UNSUPPORTED, "PREMUL_SUM is not for ", model.scalar_type());
      if (!op.supplement_) refuse("PREMUL_SUM has no factor");
      factor_ = c10::static_intrusive_pointer_cast<c10d::NCCLPreMulSumSupplement>(op.supplement_);
    } else if (!is_linear && model.is_complex() && dtype_of(model).lanes > 1) {
      fail(PLAIT_ERR_UNSUPPORTED, plait_reduction_get_name(function_), " is not for ",
           model.scalar_type());
    }
  }

  const plait_reduction *function() const { return function_; }

  Tensor input(const Tensor &tensor) const {
    if (is_integer_mean_) return tensor.to(at::kLong);
    Tensor values = is_unknown_float_ ? tensor.to(at::kFloat) : tensor;
    if (!factor_) return values;
    const Tensor &factor = factor_->tensor_factor;
    Tensor scaled = factor.defined() ? values * factor.cpu() : values * factor_->double_factor;
    return scaled.to(values.scalar_type());
  }

  // Where the library is to write, for the result to end in `tensor`.
  Tensor output(Requests &requests, const Tensor &tensor) const {
    if (is_unknown_float_) {
      Tensor wide = at::empty(tensor.sizes(), at::kFloat);
      requests.then([tensor, wide] { tensor.copy_(wide); });
      return wide;
    }
    if (!is_integer_mean_) return tensor;
    Tensor sums = at::empty(tensor.sizes(), at::kLong);
    int size = requests.communicator().use(plait_comm_size);
    requests.then([tensor, sums, size] {
      if (at::isSignedType(tensor.scalar_type()))
        divide_elements<int64_t>(sums, size);
      else
        divide_elements<uint64_t>(sums, size);
      tensor.copy_(sums);
    });
    return sums;
  }

  // The input for a rank that has several tensors. Their mean over the ranks is that of their sums.
  Tensor combined_input(const Tensors &replicas) const {
    if (replicas.size() == 1) return input(replicas[0]);
    bool is_mean = plait_reduction_get_type(function_) == PLAIT_REDUCTION_AVG;
    Tensor total = contiguous_copy(input(replicas[0]));
    for (size_t i = 1; i < replicas.size(); i++)
      check(plait_reduction_call(is_mean ? find_reduction(ReduceOp::SUM) : function_,
                                 dtype_of(total), total.data_ptr(),
                                 contiguous_copy(input(replicas[i])).data_ptr(), total.numel()));
    return total;
  }

 private:
  bool is_integer_mean_, is_unknown_float_;
  const plait_reduction *function_;
  c10::intrusive_ptr<c10d::NCCLPreMulSumSupplement> factor_;
};

std::vector<Reduction> reductions_for(const ReduceOp &op, const Tensors &tensors) {
  std::vector<Reduction> reductions;
  reductions.reserve(tensors.size());
  for (const Tensor &tensor : tensors) reductions.emplace_back(op, tensor);
  return reductions;
}

// One allreduce of the tensors that have the same dtype as tensors[first].
void allreduce_dtype(Requests &requests, const Tensors &tensors, size_t first,
                     const Reduction &reduction) {
  std::vector<DLTensor> in, out;
  Tensors described;  // the DLTensors point to their shapes
  auto add = [&](std::vector<DLTensor> &list, const Tensor &tensor) {
    requests.keep_alive(tensor);
    list.push_back(describe(described.emplace_back(tensor)));
  };
  for (size_t i = first; i < tensors.size(); i++) {
    if (tensors[i].scalar_type() != tensors[first].scalar_type()) continue;
    add(in, reduction.input(tensors[i]));
    add(out, reduction.output(requests, tensors[i]));
  }
  requests.start(plait_allreduce_list, in.data(), out.data(), in.size(), reduction.function());
}

// Reduces each block to the rank that it is for.
void reduce_blocks(Requests &requests, Group group, const Tensors &blocks, const Tensor &output,
                   const Reduction &reduction) {
  Counts counts = lengths_of(blocks);
  Tensor own = reduction.output(requests, output);
  if (is_worth_a_call_for_each(blocks) && counts[group.rank] == own.numel()) {
    Tensors inputs;
    for (const Tensor &block : blocks)
      inputs.push_back(reduction.input(overlap(block, own) ? contiguous_copy(block) : block));
    for (int32_t root = 0; root < group.size; root++)
      requests.start(plait_reduce, inputs[root], own, reduction.function(), root);
    return;
  }
  Tensor whole = reduction.input(pack(blocks));
  if (all_equal(counts))
    requests.start(plait_reduce_scatter, whole, own, reduction.function());
  else
    requests.start(plait_reduce_scatterv, whole, own, counts.data(), reduction.function());
}

}  // namespace

Call allreduce(const Tensors &tensors, const ReduceOp &op) {
  check_replicas(tensors);
  auto body = [reduction = Reduction(op, tensors[0])](Requests &requests, const Tensors &in,
                                                      const Tensors &out) {
    requests.start(plait_allreduce, reduction.combined_input(in),
                   reduction.output(requests, out[0]), reduction.function());
    then_replicate(requests, out, 0);
  };
  return {"all_reduce", OpType::ALLREDUCE, tensors, tensors, std::move(body), false, 1, 1};
}

Call allreduce_coalesced(const Tensors &tensors, const ReduceOp &op) {
  check_dense(tensors);
  auto body = [reductions = reductions_for(op, tensors)](Requests &requests, const Tensors &,
                                                         const Tensors &out) {
    bool overlaps = any_overlap(out);
    Tensors distinct = overlaps ? contiguous_copies(out) : out;
    std::vector<at::ScalarType> started;
    for (size_t i = 0; i < out.size(); i++) {
      if (std::count(started.begin(), started.end(), out[i].scalar_type())) continue;
      started.push_back(out[i].scalar_type());
      allreduce_dtype(requests, distinct, i, reductions[i]);
    }
    if (overlaps) then_copy(requests, out, distinct);
  };
  return {"all_reduce", OpType::ALLREDUCE_COALESCED, tensors, tensors, std::move(body)};
}

Call reduce(Group group, const Tensors &tensors, const ReduceOp &op, int64_t root) {
  check_dense(only(tensors));
  auto body = [reduction = Reduction(op, tensors[0]), to = checked_root(group, root), group](
                  Requests &requests, const Tensors &in, const Tensors &out) {
    Tensor result = group.rank == to ? reduction.output(requests, out[0]) : Tensor();
    requests.start(plait_reduce, reduction.input(in[0]), result, reduction.function(), to);
  };
  return {"reduce", OpType::REDUCE, tensors, tensors, std::move(body), false, 1, 1};
}

Call reduce_scatter(Group group, const Tensors &outputs, const TensorLists &inputs,
                    const ReduceOp &op) {
  if (outputs.size() != inputs.size())
    refuse("there are ", outputs.size(), " outputs for ", inputs.size(), " lists");
  check_dense(outputs);
  for (size_t i = 0; i < outputs.size(); i++) check_list(inputs[i], group.size, outputs[i]);
  auto body = [reductions = reductions_for(op, outputs), group](
                  Requests &requests, const Tensors &in, const Tensors &out) {
    for (size_t i = 0; i < out.size(); i++) {
      auto first = in.begin() + static_cast<ptrdiff_t>(i) * group.size;
      reduce_blocks(requests, group, Tensors(first, first + group.size), out[i], reductions[i]);
    }
  };
  return {"reduce_scatter", OpType::REDUCE_SCATTER, concatenate(inputs), outputs, std::move(body)};
}

Call reduce_scatter_single(Group group, const Tensors &outputs, const Tensors &inputs,
                           const ReduceOp &op) {
  check_pairs(outputs, inputs);
  auto body = [reductions = reductions_for(op, outputs), group](
                  Requests &requests, const Tensors &in, const Tensors &out) {
    Tensors wholes = overlap_out_of_place(group, out, in) ? contiguous_copies(in) : in;
    for (size_t i = 0; i < out.size(); i++)
      requests.start(plait_reduce_scatter, reductions[i].input(wholes[i]),
                     reductions[i].output(requests, out[i]), reductions[i].function());
  };
  return {"reduce_scatter", OpType::_REDUCE_SCATTER_BASE,
          inputs,           outputs,
          std::move(body),  false,
          group.size,       1};
}

}  // namespace plait_torch

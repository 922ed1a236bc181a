// Describes each of PyTorch's calls, and launches it.
#include "backend.hpp"

#include <cmath>

namespace plait_torch {
namespace {

// As with gloo, a call itself raises only if its arguments are wrong. A failure of the group
// surfaces in the wait.
void throw_if_refusal(const std::exception_ptr &error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Error &thrown) {
    if (thrown.is_refusal()) throw;
  }
}

int32_t checked_tag(int tag) {
  if (tag < 0) refuse("the tag ", tag, " is negative");
  return tag;
}

}  // namespace

// ---- Launching ----

Backend::WorkPtr Backend::launch(const std::shared_ptr<IssueQueue> &queue, Call &&call,
                                 double timeout, bool waits) {
  auto operation = std::make_shared<Operation>(comm_, std::move(call), timeout);
  auto work = c10::make_intrusive<Work>(rank_, ++sequence_number_, operation, queue);
  throw_if_refusal(queue->submit(operation));
  if (!waits) {
    if (operation->call().blocks || work->is_profiled()) operation->go_to_background();
    report_completion(*work, *operation);
    return work;
  }
  try {
    operation->wait_interruptibly(Operation::kEnded, INFINITY);
  } catch (...) {  // the caller has no work to wait for, and will think that the tensors are free
    comm_->abort();
    throw;
  }
  operation->throw_if_failed();
  return work;
}

template <typename CallOptions, typename Describe>
Backend::WorkPtr Backend::collective(const CallOptions &options, Describe describe_call) {
  comm_->refuse_in_forked_child();
  Call call = [&] {
    try {
      Call described = describe_call();
      stage_if_needed(described);
      return described;
    } catch (...) {
      Body skip = [](Requests &requests, auto &, auto &) { requests.skip_unless_called(); };
      launch(collectives_, {"refused", c10d::OpType::UNKNOWN, {}, {}, skip}, 0, false);
      throw;
    }
  }();
  double timeout = std::max(to_seconds(options.timeout), 0.0);
  return launch(collectives_, std::move(call), timeout, !options.asyncOp);
}

Backend::WorkPtr Backend::message(Call &&call) {
  comm_->refuse_in_forked_child();
  stage_if_needed(call);
  return launch(messages_, std::move(call), INFINITY, false);
}

// ---- Reductions ----

Backend::WorkPtr Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) {
  return collective(options, [&] {
    if (!tensors.empty() && tensors[0].is_sparse())
      return plait_torch::allreduce_sparse(group(), tensors, options.reduceOp);
    return plait_torch::allreduce(tensors, options.reduceOp);
  });
}

Backend::WorkPtr Backend::allreduce_sparse(Tensors &tensors,
                                           const c10d::AllreduceOptions &options) {
  return allreduce(tensors, options);
}

Backend::WorkPtr Backend::allreduce_coalesced(Tensors &tensors,
                                              const c10d::AllreduceCoalescedOptions &options) {
  return collective(options,
                    [&] { return plait_torch::allreduce_coalesced(tensors, options.reduceOp); });
}

Backend::WorkPtr Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &options) {
  return collective(options, [&] {
    return plait_torch::reduce(group(), tensors, options.reduceOp, options.rootRank);
  });
}

Backend::WorkPtr Backend::reduce_scatter(Tensors &outputs, TensorLists &inputs,
                                         const c10d::ReduceScatterOptions &options) {
  return collective(options, [&] {
    return plait_torch::reduce_scatter(group(), outputs, inputs, options.reduceOp);
  });
}

Backend::WorkPtr Backend::_reduce_scatter_base(Tensor &output, Tensor &input,
                                               const c10d::ReduceScatterOptions &options) {
  Tensors outputs{output}, inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::WorkPtr Backend::reduce_scatter_tensor_coalesced(
    Tensors &outputs, Tensors &inputs, const c10d::ReduceScatterOptions &options) {
  return collective(options, [&] {
    return plait_torch::reduce_scatter_single(group(), outputs, inputs, options.reduceOp);
  });
}

// ---- Movement ----

Backend::WorkPtr Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) {
  return collective(options, [&] {
    return plait_torch::broadcast(group(), tensors, options.rootRank, options.rootTensor);
  });
}

Backend::WorkPtr Backend::allgather(TensorLists &outputs, Tensors &inputs,
                                    const c10d::AllgatherOptions &options) {
  return collective(options, [&] { return plait_torch::allgather(group(), outputs, inputs); });
}

Backend::WorkPtr Backend::allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                                              const c10d::AllgatherOptions &options) {
  return collective(options,
                    [&] { return plait_torch::allgather_coalesced(group(), outputs, inputs); });
}

Backend::WorkPtr Backend::_allgather_base(Tensor &output, Tensor &input,
                                          const c10d::AllgatherOptions &options) {
  return collective(options, [&] { return allgather_single(group(), {output}, {input}); });
}

Backend::WorkPtr Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                          const c10d::AllgatherOptions &options) {
  return collective(options, [&] { return allgather_single(group(), outputs, inputs); });
}

Backend::WorkPtr Backend::alltoall(Tensors &outputs, Tensors &inputs,
                                   const c10d::AllToAllOptions &options) {
  return collective(options, [&] { return plait_torch::alltoall(group(), outputs, inputs); });
}

Backend::WorkPtr Backend::alltoall_base(Tensor &output, Tensor &input, Counts &output_rows,
                                        Counts &input_rows, const c10d::AllToAllOptions &options) {
  return collective(
      options, [&] { return alltoall_single(group(), output, input, output_rows, input_rows); });
}

Backend::WorkPtr Backend::gather(TensorLists &outputs, Tensors &inputs,
                                 const c10d::GatherOptions &options) {
  return collective(
      options, [&] { return plait_torch::gather(group(), outputs, inputs, options.rootRank); });
}

#if PLAIT_PYTORCH_VERSION >= 214
Backend::WorkPtr Backend::gather_single(Tensor &output, Tensor &input,
                                        const c10d::GatherOptions &options) {
  return collective(options, [&] {
    return plait_torch::gather_single(group(), output, input, options.rootRank);
  });
}
#endif

Backend::WorkPtr Backend::scatter(Tensors &outputs, TensorLists &inputs,
                                  const c10d::ScatterOptions &options) {
  return collective(
      options, [&] { return plait_torch::scatter(group(), outputs, inputs, options.rootRank); });
}

// As with gloo, the outputs of earlier collectives are ready once a barrier has ended.
Backend::WorkPtr Backend::barrier(const c10d::BarrierOptions &options) {
  Body body = [queue = collectives_](Requests &requests, const Tensors &, const Tensors &) {
    requests.start(plait_barrier);
    for (const std::shared_ptr<Operation> &earlier : queue->unsettled())
      requests.then([earlier] {
        while (!earlier->wait_until(Operation::kSettled, Clock::now() + std::chrono::hours(1))) {
        }
      });
  };
  return collective(options, [&] { return Call{"barrier", c10d::OpType::BARRIER, {}, {}, body}; });
}

// ---- Send and receive ----

Backend::WorkPtr Backend::send(Tensors &tensors, int to, int tag) {
  return message(plait_torch::send(tensors, to, checked_tag(tag)));
}

Backend::WorkPtr Backend::recv(Tensors &tensors, int from, int tag) {
  return message(receive(tensors, from, checked_tag(tag)));
}

Backend::WorkPtr Backend::recvAnysource(Tensors &tensors, int tag) {
  return recv(tensors, PLAIT_ANY_SOURCE, tag);
}

}  // namespace plait_torch

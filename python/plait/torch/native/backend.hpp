// c10d's Backend over a communicator. Where PyTorch has renamed a method, this overrides the old
// name, which the new one forwards to.
#pragma once

#include <pybind11/pybind11.h>

#include "completion_hooks.hpp"

namespace plait_torch {

constexpr const char *kName = "plait";

class Backend final : public BackendWithCompletionHooks {
 public:
  using WorkPtr = c10::intrusive_ptr<c10d::Work>;
  using StorePtr = c10::intrusive_ptr<c10d::Store>;
  using OptionsPtr = c10::intrusive_ptr<Options>;

  // ---- backend_lifecycle.cpp ----

  // Collective, unless the first reconfigure is to connect the ranks. The name is the one that
  // PyTorch is told. An empty interface leaves that setting to the environment.
  Backend(const StorePtr &store, int rank, int size, std::chrono::milliseconds timeout,
          const std::string &name, std::string interface, bool enable_reconfigure = false);
  ~Backend() override;  // NOLINT(bugprone-exception-escape)

  // The plait.torch.connection.Connection that owns the communicator. It needs the GIL.
  pybind11::object connection() const { return connection_; }
  // Returns when the library has the collectives that were submitted so far, so that the caller may
  // issue one to the communicator itself.
  void wait_until_issued();

  const std::string getBackendName() const override { return options_->backend; }
  OptionsPtr getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override;
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return sequence_number_; }
  void enableCollectivesTiming() override {}
  void shutdown() override;
  void abort() override;

  // ---- backend_membership.cpp ----

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const StorePtr &store, const std::vector<int> &ranks,
                                          const OptionsPtr &options) override;
  c10::intrusive_ptr<c10d::Backend> merge(const StorePtr &store, const OptionsPtr &options,
                                          const int &rank, const int &size) override;
#if PLAIT_PYTORCH_VERSION >= 210
  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int flags,
                                           const OptionsPtr &options) override;
#endif
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;
  WorkPtr reconfigure(const c10d::ReconfigureOptions &options) override;
#endif

  // ---- backend.cpp ----

  WorkPtr allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
  WorkPtr allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;
  WorkPtr allreduce_coalesced(Tensors &tensors,
                              const c10d::AllreduceCoalescedOptions &options) override;
  WorkPtr reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
  WorkPtr reduce_scatter(Tensors &outputs, TensorLists &inputs,
                         const c10d::ReduceScatterOptions &options) override;
  WorkPtr _reduce_scatter_base(Tensor &output, Tensor &input,
                               const c10d::ReduceScatterOptions &options) override;
  WorkPtr reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                          const c10d::ReduceScatterOptions &options) override;
  WorkPtr broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
  WorkPtr allgather(TensorLists &outputs, Tensors &inputs,
                    const c10d::AllgatherOptions &options) override;
  WorkPtr allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                              const c10d::AllgatherOptions &options) override;
  WorkPtr _allgather_base(Tensor &output, Tensor &input,
                          const c10d::AllgatherOptions &options) override;
  WorkPtr allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                          const c10d::AllgatherOptions &options) override;
  WorkPtr alltoall(Tensors &outputs, Tensors &inputs,
                   const c10d::AllToAllOptions &options) override;
  WorkPtr alltoall_base(Tensor &output, Tensor &input, Counts &output_rows, Counts &input_rows,
                        const c10d::AllToAllOptions &options) override;
  WorkPtr gather(TensorLists &outputs, Tensors &inputs,
                 const c10d::GatherOptions &options) override;
#if PLAIT_PYTORCH_VERSION >= 214
  WorkPtr gather_single(Tensor &output, Tensor &input, const c10d::GatherOptions &options) override;
#endif
  WorkPtr scatter(Tensors &outputs, TensorLists &inputs,
                  const c10d::ScatterOptions &options) override;
  WorkPtr barrier(const c10d::BarrierOptions &options) override;
  WorkPtr send(Tensors &tensors, int to, int tag) override;
  WorkPtr recv(Tensors &tensors, int from, int tag) override;
  WorkPtr recvAnysource(Tensors &tensors, int tag) override;

  // ---- monitored_barrier.cpp ----

  void monitoredBarrier(const c10d::BarrierOptions &options, bool names_all_ranks) override;

 private:
  Group group() const { return {rank_, size_}; }
  template <typename CallOptions, typename Describe>
  WorkPtr collective(const CallOptions &options, Describe describe_call);
  WorkPtr message(Call &&call);
  WorkPtr launch(const std::shared_ptr<IssueQueue> &queue, Call &&call, double timeout, bool waits);
  // Has the queue call the function in place of a body, and waits for that.
  void run_in_turn(const std::shared_ptr<IssueQueue> &queue, std::function<void()> function);
  // Returns when the collectives so far have settled, and the library has the messages.
  void drain_queues();
  // Goes on with a plait.Communicator, which the connection then owns. It needs the GIL.
  void attach(const pybind11::object &connection, const pybind11::object &comm);
  void close(const char *method);

  void await_all_ranks(std::chrono::milliseconds timeout, bool names_all_ranks);

  pybind11::object connection_;
  const std::shared_ptr<Communicator> comm_;
  const OptionsPtr options_;
  const std::string interface_;
  // Messages do not wait for collectives, nor collectives for messages.
  const std::shared_ptr<IssueQueue> collectives_ = std::make_shared<IssueQueue>();
  const std::shared_ptr<IssueQueue> messages_ = std::make_shared<IssueQueue>();
  std::atomic<uint64_t> sequence_number_ = 0;
};

}  // namespace plait_torch

// PyTorch's handle on an operation. The operation goes on if the handle is dropped.
#pragma once

#include "issue_queue.hpp"
#include "pytorch_version.hpp"

namespace plait_torch {

inline double to_seconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

class Work final : public c10d::Work {
 public:
  // Before the operation is submitted to the queue. This begins its event in a profile.
  Work(int rank, uint64_t sequence_number, std::shared_ptr<Operation> operation,
       std::shared_ptr<IssueQueue> queue);
  ~Work() override;

  bool is_profiled() const { return static_cast<bool>(recordFunctionEndCallback_); }

  bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  int sourceRank() const override;
  Tensors result() override;
  uint64_t getSequencenumber() const override { return sequence_number_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
#if PLAIT_PYTORCH_VERSION >= 216
  bool hasFutureResult() const override { return true; }
#elif PLAIT_PYTORCH_VERSION == 215
  uint64_t getCompletionKey() const override {
    return sequence_number_ ^ (reinterpret_cast<uintptr_t>(&operation_->communicator()) << 24);
  }
#endif

 private:
  using Future = c10::intrusive_ptr<c10::ivalue::Future>;
  using Completion = void (*)(const Operation &, c10::ivalue::Future &);

  Future keep_future(Future &kept, const Future &made, Completion complete);

  const uint64_t sequence_number_;
  const std::shared_ptr<Operation> operation_;
  const std::shared_ptr<IssueQueue> queue_;
  Future future_, future_result_;  // under the base's mutex
};

}  // namespace plait_torch

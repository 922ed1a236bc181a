// A group that has no backend but plait. PyTorch's own class would call itself "custom", and in
// older releases refuse to give a custom backend's sequence numbers.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "backend.hpp"

#if PLAIT_PYTORCH_VERSION == 214
#include <torch/csrc/distributed/c10d/hooks/FlightRecorderHook.hpp>
#endif

namespace plait_torch {

class ProcessGroup final : public c10d::ProcessGroup {
 public:
  using c10d::ProcessGroup::ProcessGroup;

  const std::string getBackendName() const override { return kName; }
#if PLAIT_PYTORCH_VERSION < 214
  void setSequenceNumberForGroup() override {}
#endif
  uint64_t getSequenceNumberForGroup() override {
    return getDefaultBackend()->getSequenceNumberForGroup();
  }

#if PLAIT_PYTORCH_VERSION == 214
  // This release has a hook for the flight recorder, but attaches it to no group. Gives the
  // function that detaches it.
  std::function<void()> attach_flight_recorder() {
    auto recorder = recorder_being_attached_ = std::make_shared<Recorder>();
    *recorder = c10d::FlightRecorderHook::attach(
        c10::intrusive_ptr<c10d::ProcessGroup>::unsafe_reclaim_from_nonowning(this));
    recorder_being_attached_ = nullptr;
    return [recorder] { (*recorder)->remove(); };
  }

  // The recorder's hook retires a call. It would run when the call is issued, and then a call that
  // hangs would not stand out. So it is put off until the call has ended.
  void registerPostHook(int64_t id, c10d::PostHook hook) override {
    if (!recorder_being_attached_) return c10d::ProcessGroup::registerPostHook(id, std::move(hook));
    auto when_ended = [hook, recorder = recorder_being_attached_](c10d::PostHookArgs arguments) {
      c10::intrusive_ptr<c10d::Work> work = std::move(arguments.work);
      if (!dynamic_cast<Work *>(work.get())) return hook(arguments);
      work->getFutureResult()->addCallback(
          [hook, recorder, arguments](auto &) { hook(arguments); });
    };
    c10d::ProcessGroup::registerPostHook(id, when_ended);
  }

 private:
  using Recorder = std::shared_ptr<c10d::FlightRecorderHook>;
  std::shared_ptr<Recorder> recorder_being_attached_;
#endif
};

}  // namespace plait_torch

// How PyTorch 2.15's flight recorder learns that a call has ended. Later releases use
// Work::getFutureResult instead.
#pragma once

#include <map>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "work.hpp"

namespace plait_torch {

#if PLAIT_PYTORCH_VERSION == 215

class BackendWithCompletionHooks : public c10d::Backend {
 public:
  using c10d::Backend::Backend;

  bool supportsCompletionHooks() const override { return true; }
  void registerCompletionHook(int64_t id, c10d::CompletionHook hook) override {
    std::lock_guard lock(hooks_->mutex);
    hooks_->by_id[id] = std::move(hook);
  }
  void unregisterCompletionHook(int64_t id) override {
    std::lock_guard lock(hooks_->mutex);
    hooks_->by_id.erase(id);
  }

 protected:
  void report_completion(const Work &work, Operation &operation) {
    if (std::lock_guard lock(hooks_->mutex); hooks_->by_id.empty()) return;
    operation.add_listener([hooks = hooks_, key = work.getCompletionKey(), &operation] {
      if (operation.error()) return;
      std::lock_guard lock(hooks->mutex);
      for (const auto &[id, hook] : hooks->by_id) hook({key, std::nullopt});
    });
  }

 private:
  struct Hooks {
    std::mutex mutex;
    std::map<int64_t, c10d::CompletionHook> by_id;
  };
  const std::shared_ptr<Hooks> hooks_ = std::make_shared<Hooks>();
};

#else

class BackendWithCompletionHooks : public c10d::Backend {
 public:
  using c10d::Backend::Backend;

 protected:
  void report_completion(const Work &, Operation &) {}
};

#endif

}  // namespace plait_torch

// Issues operations to the library one at a time, in the order in which they were submitted.
//
// Mostly the queue is empty, and the caller issues its operation itself. An operation whose body
// waits is issued by a thread of the pool, and so are those behind it.
#pragma once

#include <list>

#include "operation.hpp"

namespace plait_torch {

class IssueQueue;

// One run of a DDP communication hook, which lasts until the callbacks of its futures have
// returned.
//
// A hook such as PowerSGD issues collectives from those callbacks, while the backward pass goes on
// to the next bucket. The two threads would race, and ranks would disagree on the order. So a run
// that takes a future leaves a fence in that group's queue. What the run submits goes before the
// fence, and all else waits behind it until the run is over.
class HookRun {
 public:
  HookRun() = default;
  HookRun(const HookRun &) = delete;
  HookRun &operator=(const HookRun &) = delete;
  ~HookRun();

  // The run that this thread is part of, if that has taken a future.
  static std::shared_ptr<HookRun> current();
  // For a thread that takes a future: its run, if any, which now has a fence in the queue.
  static std::shared_ptr<HookRun> fence(const std::shared_ptr<IssueQueue> &queue);
  // Runs the callbacks of that future. The run may be null.
  static void run_callbacks(const std::shared_ptr<HookRun> &run,
                            c10::function_ref<void()> function);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<IssueQueue>> fenced_;
};

class IssueQueue : public std::enable_shared_from_this<IssueQueue> {
 public:
  // If the operation was issued here and now, this gives what its body threw.
  std::exception_ptr submit(const std::shared_ptr<Operation> &operation);

  void add_fence(const HookRun *run);
  void remove_fence(const HookRun *run);

  // Only for a body that this queue is running: the earlier operations that have not settled.
  std::vector<std::shared_ptr<Operation>> unsettled() const;

 private:
  struct Entry {
    std::shared_ptr<Operation> operation;  // null for a fence
    const HookRun *fence = nullptr;
  };

  std::exception_ptr issue(const std::shared_ptr<Operation> &operation);
  void resume(std::unique_lock<std::mutex> lock);
  void drain();

  std::mutex mutex_;  // guards the next three, though the count may be read without it
  std::list<Entry> entries_;
  std::atomic<size_t> fences_ = 0;
  bool is_issuing_ = false;

  // These belong to the thread that is issuing.
  std::vector<std::weak_ptr<Operation>> issued_;
  size_t most_issued_ = 16;  // beyond this, those that have settled are removed
};

}  // namespace plait_torch

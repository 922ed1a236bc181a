// Issues operations to the library one at a time, in the order in which they were submitted.
//
// Mostly the queue is empty, and the caller issues its operation itself. An operation whose body
// waits is issued by a thread of the pool, and so are those behind it.
#pragma once

#include <list>

#include "operation.hpp"

namespace plait_torch {

class IssueQueue : public std::enable_shared_from_this<IssueQueue> {
 public:
  // A DDP hook such as PowerSGD issues collectives from the callbacks of its futures, while the
  // backward pass goes on to the next bucket. The two threads would race, and ranks would disagree
  // on the order. So a hook that takes a future leaves a fence in the queue. What the hook and its
  // callbacks submit goes before the fence, and all else waits behind it until it is destroyed.
  class Fence {
   public:
    Fence(std::shared_ptr<IssueQueue> queue, uintptr_t bucket)
        : queue_(std::move(queue)), bucket_(bucket) {}
    Fence(const Fence &) = delete;
    Fence &operator=(const Fence &) = delete;
    ~Fence() { queue_->remove(this); }

   private:
    friend class IssueQueue;
    const std::shared_ptr<IssueQueue> queue_;
    const uintptr_t bucket_;
  };

  // If the operation was issued here and now, this gives what its body threw.
  std::exception_ptr submit(const std::shared_ptr<Operation> &operation);

  // The fence for a future that this thread takes, if it is running a hook or a hook's callback.
  std::shared_ptr<Fence> fence_for_future();
  // Runs the callbacks of such a future. The fence may be null.
  static void run_callbacks(const std::shared_ptr<Fence> &fence, c10::function_ref<void()> run);

  // Only for a body that this queue is running: the earlier operations that have not settled.
  std::vector<std::shared_ptr<Operation>> unsettled() const;

 private:
  struct Entry {
    std::shared_ptr<Operation> operation;  // null for a fence
    const Fence *fence = nullptr;
    std::weak_ptr<Fence> shared_fence{};
  };

  std::shared_ptr<Fence> fence_of_this_thread(bool may_look_for_hook, bool may_create);
  void remove(const Fence *fence);
  std::exception_ptr issue(const std::shared_ptr<Operation> &operation);
  void resume(std::unique_lock<std::mutex> lock);
  void drain();

  std::mutex mutex_;  // guards the next three, though the count may be read without it
  std::list<Entry> entries_;
  std::atomic<size_t> fences_ = 0;
  bool is_issuing_ = false;

  // These belong to the thread that is issuing.
  std::vector<std::weak_ptr<Operation>> issued_;
  size_t issued_until_pruning_ = 0;
};

}  // namespace plait_torch

#include "issue_queue.hpp"

#include <algorithm>
#include <utility>

#include "thread_pool.hpp"

namespace plait_torch {
namespace {

// The fence of the future whose callbacks this thread is running.
thread_local const std::shared_ptr<IssueQueue::Fence> *running_fence;

}  // namespace

// ---- Issuing ----

std::exception_ptr IssueQueue::submit(const std::shared_ptr<Operation> &operation) {
  std::shared_ptr<Fence> fence = fences_ > 0 ? fence_of_this_thread(true, false) : nullptr;
  std::unique_lock lock(mutex_);
  auto is_own_fence = [&](const Entry &entry) { return entry.fence == fence.get(); };
  auto place =
      fence ? std::find_if(entries_.begin(), entries_.end(), is_own_fence) : entries_.end();
  std::exception_ptr error;
  if (place != entries_.begin() || is_issuing_ || operation->call().blocks) {
    entries_.insert(place, {operation});
  } else {
    is_issuing_ = true;
    lock.unlock();
    error = issue(operation);
    lock.lock();
    is_issuing_ = false;
  }
  resume(std::move(lock));
  return error;
}

std::exception_ptr IssueQueue::issue(const std::shared_ptr<Operation> &operation) {
  if (issued_until_pruning_-- == 0) {
    std::vector<std::shared_ptr<Operation>> left = unsettled();
    issued_.assign(left.begin(), left.end());
    issued_until_pruning_ = 16 + left.size();
  }
  std::exception_ptr error = operation->issue();
  issued_.push_back(operation);
  return error;
}

std::vector<std::shared_ptr<Operation>> IssueQueue::unsettled() const {
  std::vector<std::shared_ptr<Operation>> operations;
  for (const std::weak_ptr<Operation> &each : issued_)
    if (auto operation = each.lock(); operation && !operation->has_reached(Operation::kSettled))
      operations.push_back(std::move(operation));
  return operations;
}

void IssueQueue::resume(std::unique_lock<std::mutex> lock) {
  if (is_issuing_ || entries_.empty() || entries_.front().fence) return;
  is_issuing_ = true;
  lock.unlock();
  ThreadPool::get().post([self = shared_from_this()] { self->drain(); });
}

void IssueQueue::drain() {
  std::unique_lock lock(mutex_);
  while (!entries_.empty() && !entries_.front().fence) {
    std::shared_ptr<Operation> operation = std::move(entries_.front().operation);
    entries_.pop_front();
    lock.unlock();
    issue(operation);
    operation = nullptr;  // without the lock, since freeing a tensor may take the GIL
    lock.lock();
  }
  is_issuing_ = false;
}

// ---- Fences ----

std::shared_ptr<IssueQueue::Fence> IssueQueue::fence_of_this_thread(bool may_look_for_hook,
                                                                    bool may_create) {
  if (running_fence && *running_fence && (*running_fence)->queue_.get() == this)
    return *running_fence;
  uintptr_t bucket = may_look_for_hook ? bucket_of_running_hook() : 0;
  if (bucket == 0) return nullptr;
  std::shared_ptr<Fence> fence;  // before the lock, since its destructor takes that
  std::lock_guard lock(mutex_);
  for (const Entry &entry : entries_)
    if (entry.fence && entry.fence->bucket_ == bucket && (fence = entry.shared_fence.lock()))
      return fence;
  if (!may_create) return nullptr;
  fence = std::make_shared<Fence>(shared_from_this(), bucket);
  fences_++;
  entries_.push_back({nullptr, fence.get(), fence});
  return fence;
}

// A caller without the GIL is C++, such as DDP's own hook, whose callbacks issue nothing.
std::shared_ptr<IssueQueue::Fence> IssueQueue::fence_for_future() {
  return fence_of_this_thread(holds_gil(), true);
}

void IssueQueue::run_callbacks(const std::shared_ptr<Fence> &fence, c10::function_ref<void()> run) {
  const std::shared_ptr<Fence> *outer = std::exchange(running_fence, &fence);
  run();
  running_fence = outer;
}

void IssueQueue::remove(const Fence *fence) {
  std::unique_lock lock(mutex_);
  entries_.remove_if([&](const Entry &entry) { return entry.fence == fence; });
  fences_--;
  resume(std::move(lock));
}

}  // namespace plait_torch

#include "issue_queue.hpp"

#include <algorithm>
#include <utility>

#include "thread_pool.hpp"

namespace plait_torch {
namespace {

// The run whose callbacks this thread is running.
thread_local const std::shared_ptr<HookRun> *run_of_callbacks;
// The last run in which this thread called the hook itself, and took a future.
thread_local std::weak_ptr<HookRun> last_run;
thread_local uint64_t last_run_number;

}  // namespace

// ---- Issuing ----

std::exception_ptr IssueQueue::submit(const std::shared_ptr<Operation> &operation) {
  std::shared_ptr<HookRun> run = fences_ > 0 ? HookRun::current() : nullptr;
  std::unique_lock lock(mutex_);
  auto is_own_fence = [&](const Entry &entry) { return entry.fence == run.get(); };
  auto place = run ? std::find_if(entries_.begin(), entries_.end(), is_own_fence) : entries_.end();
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
  while (!issued_.empty() && issued_.back().expired()) issued_.pop_back();
  if (issued_.size() >= most_issued_) {
    std::vector<std::shared_ptr<Operation>> left = unsettled();
    issued_.assign(left.begin(), left.end());
    most_issued_ = 16 + 2 * left.size();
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

void IssueQueue::add_fence(const HookRun *run) {
  std::lock_guard lock(mutex_);
  entries_.push_back({nullptr, run});
  fences_++;
}

void IssueQueue::remove_fence(const HookRun *run) {
  std::unique_lock lock(mutex_);
  entries_.remove_if([&](const Entry &entry) { return entry.fence == run; });
  fences_--;
  resume(std::move(lock));
}

HookRun::~HookRun() {
  for (const std::shared_ptr<IssueQueue> &queue : fenced_) queue->remove_fence(this);
}

std::shared_ptr<HookRun> HookRun::current() {
  if (run_of_callbacks && *run_of_callbacks) return *run_of_callbacks;
  return !last_run.expired() && number_of_hook_run() == last_run_number ? last_run.lock() : nullptr;
}

std::shared_ptr<HookRun> HookRun::fence(const std::shared_ptr<IssueQueue> &queue) {
  std::shared_ptr<HookRun> run = run_of_callbacks ? *run_of_callbacks : nullptr;
  if (!run) {
    // A caller without the GIL is C++, such as DDP's own hook, whose callbacks issue nothing.
    uint64_t number = holds_gil() ? number_of_hook_run() : 0;
    if (number == 0) return nullptr;
    if (std::exchange(last_run_number, number) == number) run = last_run.lock();
    if (!run) last_run = run = std::make_shared<HookRun>();
  }
  std::lock_guard lock(run->mutex_);
  if (!std::count(run->fenced_.begin(), run->fenced_.end(), queue)) {
    run->fenced_.push_back(queue);
    queue->add_fence(run.get());
  }
  return run;
}

void HookRun::run_callbacks(const std::shared_ptr<HookRun> &run,
                            c10::function_ref<void()> function) {
  const std::shared_ptr<HookRun> *outer = std::exchange(run_of_callbacks, &run);
  function();
  run_of_callbacks = outer;
}

}  // namespace plait_torch

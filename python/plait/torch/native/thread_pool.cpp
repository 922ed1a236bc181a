#include "thread_pool.hpp"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <thread>

namespace plait_torch {
namespace {

// Callbacks that only wait for the GIL look like callbacks that block. So beyond a few threads the
// pool grows slowly.
constexpr size_t kPromptThreads = 4;
constexpr std::chrono::milliseconds kGrowthPause(2);
constexpr std::chrono::seconds kIdleLifetime(5);

// It is never destroyed, since its threads are not joined. A forked child has none of them.
std::atomic<ThreadPool *> the_pool;
[[maybe_unused]] const int forgets_pool =
    pthread_atfork(nullptr, nullptr, [] { the_pool = nullptr; });

}  // namespace

ThreadPool &ThreadPool::get() {
  if (ThreadPool *pool = the_pool) return *pool;
  auto made = std::make_unique<ThreadPool>();
  {
    std::lock_guard lock(made->mutex_);
    made->start_thread();
  }
  the_pool = made.get();  // no race: a backend's constructor, with the GIL, makes the first call
  return *made.release();
}

void ThreadPool::start_thread() {
  std::thread([this, number = threads_] {
    if (number >= kPromptThreads) std::this_thread::sleep_for(kGrowthPause);
    serve(number == 0);
  }).detach();
  threads_++;
  starting_ = true;
}

void ThreadPool::grow_if_needed() {
  if (tasks_.size() <= idle_ || starting_ || stopped_) return;
  try {
    start_thread();
  } catch (const std::system_error &) {  // the threads that there are must do
  }
}

void ThreadPool::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (stopped_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  grow_if_needed();
  lock.unlock();
  has_task_.notify_one();
}

void ThreadPool::serve(bool is_first) {
  auto may_run = [this] { return !tasks_.empty() && !stopped_; };
  std::unique_lock lock(mutex_);
  starting_ = false;
  for (;;) {
    idle_++;
    if (is_first)
      has_task_.wait(lock, may_run);
    else
      has_task_.wait_for(lock, kIdleLifetime, may_run);
    idle_--;
    if (!may_run()) break;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    running_++;
    grow_if_needed();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    if (--running_ == 0) is_drained_.notify_all();
  }
  threads_--;
}

void ThreadPool::stop(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  is_drained_.wait_for(lock, patience, [this] { return running_ == 0 && tasks_.empty(); });
  stopped_ = true;
}

}  // namespace plait_torch

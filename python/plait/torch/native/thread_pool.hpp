// The threads that do what plait's progress threads must not: run the callbacks of futures, free
// tensors, which may need the GIL, and wait. A callback may wait for a later task, so the pool
// grows whenever a task finds no idle thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace plait_torch {

class ThreadPool {
 public:
  // The pool of this process. The first call starts a thread that never ends, or throws.
  static ThreadPool &get();

  void post(std::function<void()> task);
  // Lets the tasks end, for at most this long. Later ones run on the thread that posts them.
  void stop(std::chrono::seconds patience);

 private:
  void start_thread();
  void grow_if_needed();
  void serve(bool is_first);

  std::mutex mutex_;
  std::condition_variable has_task_, is_drained_;
  std::deque<std::function<void()>> tasks_;
  size_t threads_ = 0, idle_ = 0, running_ = 0;
  bool starting_ = false, stopped_ = false;
};

}  // namespace plait_torch

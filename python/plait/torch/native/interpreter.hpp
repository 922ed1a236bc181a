// What the backend needs of the Python process around it. Any thread may call these, with or
// without the GIL.
#pragma once

#include <Python.h>

#include <cstdint>

namespace plait_torch {

// Once, with the GIL, before any of the others.
void observe_interpreter();

bool holds_gil();

// Releases the GIL for a scope, if this thread has it.
class WithoutGil {
 public:
  WithoutGil() : thread_(holds_gil() ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() {
    if (thread_) PyEval_RestoreThread(thread_);
  }

 private:
  PyThreadState *thread_;
};

// On the main thread, runs the handlers of pending signals, and throws what one of them raises.
void run_signal_handlers();

// The number of the call of a DDP communication hook that this thread is in, or 0.
uint64_t number_of_hook_run();

// Counts the forks that led to this process.
unsigned fork_generation();

// Once Python has run its exit handlers, a thread that asks for the GIL may be ended by force.
bool python_is_exiting();
void mark_python_exiting();

}  // namespace plait_torch

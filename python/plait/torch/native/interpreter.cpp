#include "interpreter.hpp"

#include <pthread.h>
#include <pybind11/pybind11.h>

#include <atomic>

namespace plait_torch {
namespace {

unsigned forks;
unsigned long main_thread;
std::atomic<bool> exiting;

}  // namespace

void observe_interpreter() {
  auto threading = pybind11::module_::import("threading");
  main_thread = threading.attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(nullptr, nullptr, [] {
    forks++;
    main_thread = PyThread_get_thread_ident();
  });
}

bool holds_gil() { return Py_IsInitialized() && PyGILState_Check(); }

void run_signal_handlers() {
  if (PyThread_get_thread_ident() != main_thread || !Py_IsInitialized()) return;
  pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() < 0) throw pybind11::error_already_set();
}

uint64_t number_of_hook_run() {
  if (python_is_exiting()) return 0;
  pybind11::gil_scoped_acquire gil;
  auto buckets = pybind11::module_::import("plait.torch.buckets");
  return buckets.attr("number_of_hook_run")().cast<uint64_t>();
}

unsigned fork_generation() { return forks; }

bool python_is_exiting() { return exiting || !Py_IsInitialized(); }

void mark_python_exiting() { exiting = true; }

}  // namespace plait_torch

// Creates and ends a backend.
#include <torch/csrc/utils/pybind.h>
#include <cmath>

#include "backend.hpp"
#include "thread_pool.hpp"

namespace plait_torch {

Backend::Backend(const StorePtr &store, int rank, int size, std::chrono::milliseconds timeout,
                 const std::string &name, std::string interface, bool enable_reconfigure)
    : BackendWithCompletionHooks(rank, size),
      comm_(std::make_shared<Communicator>(to_seconds(timeout))),
      options_(c10::make_intrusive<Options>(name, timeout)),
      interface_(std::move(interface)) {
  pybind11::gil_scoped_acquire gil;
  ThreadPool::get();
  pybind11::object made = pybind11::module_::import("plait.torch.connection")
                              .attr("Connection")(store, rank, interface_);
  if (!enable_reconfigure) attach(made, made.attr("connect")(rank, size, comm_->timeout()));
  connection_ = std::move(made);
  init();
}

void Backend::attach(const pybind11::object &connection, const pybind11::object &comm) {
  connection.attr("attach")(comm, pybind11::cpp_function([own = comm_] { own->release(); }));
  comm_->attach(static_cast<plait_comm *>(PyLong_AsVoidPtr(comm.attr("address").ptr())));
}

// When Python exits it closes every communicator itself.
Backend::~Backend() {  // NOLINT(bugprone-exception-escape): pybind11 throws only if it is broken
  if (comm_->is_inherited() || python_is_exiting()) {
    connection_.release();
    return;
  }
  pybind11::gil_scoped_acquire gil;
  pybind11::error_scope keeps_pending_exception;
  try {
    shutdown();
  } catch (pybind11::error_already_set &error) {
    error.discard_as_unraisable("the destructor of plait's process group");
  }
  comm_->release();  // if Ctrl-C ended the shutdown, the communicator closes as it is dropped
  connection_ = pybind11::object();
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  comm_->set_timeout(to_seconds(timeout));
  options_->timeout = timeout;
}

void Backend::run_in_turn(const std::shared_ptr<IssueQueue> &queue,
                          std::function<void()> function) {
  comm_->refuse_in_forked_child();
  Body body = [function = std::move(function)](auto &, auto &, auto &) { function(); };
  auto turn = std::make_shared<Operation>(comm_, Call{"", c10d::OpType::UNKNOWN, {}, {}, body}, 0);
  queue->submit(turn);
  turn->wait_interruptibly(Operation::kEnded, INFINITY);
}

void Backend::wait_until_issued() {
  run_in_turn(collectives_, [] {});
}

void Backend::drain_queues() {
  auto pending = std::make_shared<std::vector<std::shared_ptr<Operation>>>();
  run_in_turn(collectives_, [pending, queue = collectives_] { *pending = queue->unsettled(); });
  for (const std::shared_ptr<Operation> &operation : *pending)
    operation->wait_interruptibly(Operation::kSettled, INFINITY);
  run_in_turn(messages_, [] {});
}

void Backend::close(const char *method) {
  comm_->release();
  pybind11::gil_scoped_acquire gil;
  connection_.attr(method)();
}

// Collectives in flight end first, unless the user has given up on one with Ctrl-C. The library
// delivers the messages that it was given.
void Backend::shutdown() {
  if (comm_->is_inherited()) return;
  if (!comm_->had_interrupted_wait() && !python_is_exiting()) drain_queues();
  close("shutdown");
}

void Backend::abort() {
  if (comm_->is_inherited()) return;
  comm_->abort();
  close("close");
}

}  // namespace plait_torch

// The Python module plait.torch._native.
#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "process_group.hpp"
#include "thread_pool.hpp"

namespace plait_torch {
namespace {

constexpr std::chrono::seconds kPatienceAtExit(5);

c10::intrusive_ptr<c10d::ProcessGroup> new_process_group(const Backend::StorePtr &store, int rank,
                                                         int size) {
  return c10::make_intrusive<ProcessGroup>(store, rank, size);
}

pybind11::object to_python(const Error &error) {
  auto from_status = pybind11::module_::import("plait.errors").attr("from_status");
  return from_status(error.status(), pybind11::bytes(error.what()));
}

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error &error) {
    pybind11::object exception = to_python(error);
    PyErr_SetObject(pybind11::type::handle_of(exception).ptr(), exception.ptr());
  }
}

// PyTorch's own method cannot convert an exception.
pybind11::object exception_of(const Work &work) {
  try {
    if (std::exception_ptr thrown = work.exception()) std::rethrow_exception(thrown);
  } catch (const Error &error) {
    return to_python(error);
  } catch (const std::exception &error) {
    return pybind11::handle(PyExc_RuntimeError)(error.what());
  }
  return pybind11::none();
}

pybind11::object communicator_of(Backend &backend) {
  backend.wait_until_issued();
  return backend.connection().attr("comm");
}

// Gives a storage the memory of another, which is left with none. Views of the first follow.
void take_memory(const Tensor &taker, const Tensor &giver) {
  c10::StorageImpl &storage = *taker.storage().unsafeGetStorageImpl();
  storage.set_data_ptr(giver.storage().unsafeGetStorageImpl()->set_data_ptr(c10::DataPtr()));
  storage.set_resizable(false);
}

// A thread that is inside PyTorch when the interpreter goes would abort the process.
void stop_threads() {
  ThreadPool &pool = ThreadPool::get();
  WithoutGil no_gil;
  pool.stop(kPatienceAtExit);
  mark_python_exiting();
}

}  // namespace
}  // namespace plait_torch

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  using namespace plait_torch;
  namespace py = pybind11;
  observe_interpreter();
  py::register_exception_translator(translate);

  py::class_<Work, c10d::Work, c10::intrusive_ptr<Work>>(module, "Work")
      .def("exception", exception_of);
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init<const Backend::StorePtr &, int, int, std::chrono::milliseconds,
                    const std::string &, std::string, bool>(),
           py::arg("store"), py::arg("rank"), py::arg("size"), py::arg("timeout"),
           py::arg("name") = kName, py::arg("interface") = "",
           py::arg("enable_reconfigure") = false)
      .def("_set_default_timeout", &Backend::setTimeout)
      .def_property_readonly("comm", communicator_of)
      .def_property_readonly("options", &Backend::getBackendOptions)
      .def_property_readonly("_connection", &Backend::connection)
      // PyTorch calls this on the ranks that are not in a new group, since NCCL needs them.
      .def("perform_nocolor_split", [](Backend &, const py::object &) {});
  module.def("new_process_group", new_process_group);
  module.def("take_memory", take_memory);
  module.def("stop_threads", stop_threads);
#if PLAIT_PYTORCH_VERSION == 214
  module.def("attach_flight_recorder", [](const c10::intrusive_ptr<c10d::ProcessGroup> &group) {
    return py::cpp_function(dynamic_cast<ProcessGroup &>(*group).attach_flight_recorder());
  });
#endif
}

#include "binding.h"

#include <thread>
#include <utility>

namespace tosavk::python {
namespace {

thread_local nb::handle cancellation;

bool IsCancelled() {
  if (!cancellation || cancellation.is_none()) return false;
  return nb::steal(PyObject_CallNoArgs(cancellation.ptr())).ptr() != Py_False;
}

}  // namespace

std::span<const std::byte> ToSpan(const ConstBytes& data) {
  return std::as_bytes(std::span(data.data(), data.size()));
}

ArrayView ViewOf(const Array& array) {
  const auto& [dtype, shape, data] = array;
  return {TypeNamed(dtype), shape, ToSpan(data)};
}

nb::object Text(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

void Raise(const Error& error, Blame blame) {
  const int64_t number = error.external_domain == kErrnoDomain ? error.external_code : 0;
  const nb::object exception =
      nb::module_::import_("tosavk.errors")
          .attr("_from_native")(Name(error.code), Text(error.message), blame == Blame::kModel, number,
                                Text(LimitPassed(error)));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

// Python ends a daemon thread that asks for the GIL during exit by unwinding it, which would abort in
// the frames above. The process is about to end, so the thread sleeps instead.
void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

bool KeepGoing() {
  PyThreadState* thread = PyGILState_GetThisThreadState();
  if (!thread) return true;  // One of the library's own.
  TakeGil(thread);
  const bool keep = !PyErr_Occurred() && PyErr_CheckSignals() == 0 && !IsCancelled();
  PyEval_SaveThread();
  return keep;
}

Cancellation::Cancellation(nb::handle is_cancelled) : outer_(std::exchange(cancellation, is_cancelled)) {}
Cancellation::~Cancellation() { cancellation = outer_; }

}  // namespace tosavk::python

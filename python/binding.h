// What the files of the native module share: errors, the GIL and Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "tosavk/session.h"

namespace tosavk::python {

namespace nb = nanobind;
using namespace nb::literals;

using Shape = std::vector<int64_t>;
using ConstBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
// From `to_native` in _runtime/arrays.py: its type's name, its shape and its bytes.
using Array = std::tuple<std::string, Shape, ConstBytes>;

std::span<const std::byte> ToSpan(const ConstBytes& data);
ArrayView ViewOf(const Array& array);

// A model's names and a driver's messages need not be UTF-8.
nb::object Text(std::string_view text);

// A dict of `"name"_a = value` pairs. _native.pyi has a TypedDict for each kind.
template <typename... Fields>
nb::object Record(Fields&&... fields) {
  return nb::dict().type()(std::forward<Fields>(fields)...);
}

// What a bad argument is: the caller's, or the model's.
enum class Blame : uint8_t { kCaller, kModel };

[[noreturn]] void Raise(const Error& error, Blame blame);

// A call may have been ended by a signal's handler or a callback, whose exception is then the one to raise.
template <typename T>
T Get(Result<T> result, Blame blame = Blame::kCaller) {
  if (PyErr_Occurred()) throw nb::python_error();
  if (!result) Raise(result.error(), blame);
  return *std::move(result);
}

void TakeGil(PyThreadState* thread);

template <typename Call>
auto WithoutGil(Call call) {
  const std::unique_ptr<PyThreadState, decltype(&TakeGil)> released(PyEval_SaveThread(), TakeGil);
  return call();
}

// Whether a load or a wait may go on. It needs the GIL released. Python acts on Ctrl-C only when asked to,
// and if a signal's handler raises, the exception stays set.
bool KeepGoing();

// While it lives, `KeepGoing` on this thread also ends once `is_cancelled` gives True. It may be None.
class Cancellation {
 public:
  explicit Cancellation(nb::handle is_cancelled);
  Cancellation(const Cancellation&) = delete;
  ~Cancellation();

 private:
  nb::handle outer_;
};

void BindRuns(nb::module_& module);
void BindComparing(nb::module_& module);
void BindFiles(nb::module_& module);
void BindSampling(nb::module_& module);
void BindQuantizing(nb::module_& module);

}  // namespace tosavk::python

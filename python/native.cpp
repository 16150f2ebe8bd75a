// tosavk._native: Session for Python, on raw bytes. The package's Python files add NumPy.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <mutex>

#include "base/result.h"
#include "tosavk/session.h"

namespace tosavk::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// A model's names and a driver's messages need not be UTF-8.
nb::object Text(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

// What a bad argument is: the caller's, or the model's.
enum class Blame : uint8_t { kCaller, kModel };

nb::object ToException(const Error& error, Blame blame) {
  const int64_t number = error.external_domain == kErrnoDomain ? error.external_code : 0;
  return nb::module_::import_("tosavk.errors")
      .attr("_from_native")(Name(error.code), Text(error.message), blame == Blame::kModel, number);
}

template <typename T>
T Get(Result<T> result, Blame blame = Blame::kCaller) {
  if (result) return *std::move(result);
  const nb::object exception = ToException(result.error(), blame);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

// Python ends a daemon thread that asks for the GIL during exit by unwinding it, which would abort in
// the frames above. The process is about to end, so the thread sleeps instead.
void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) pause();
  }
}

template <typename Call>
auto WithoutGil(Call call) {
  const std::unique_ptr<PyThreadState, decltype(&TakeGil)> released(PyEval_SaveThread(), TakeGil);
  return call();
}

// Python acts on Ctrl-C only when asked to. If a signal's handler raises, the exception stays set.
bool KeepLoading(uint32_t /*done*/, uint32_t /*total*/) {
  PyThreadState* thread = PyGILState_GetThisThreadState();
  if (!thread) return true;  // One of the library's own.
  TakeGil(thread);
  const bool keep = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
  PyEval_SaveThread();
  return keep;
}

std::optional<TargetWords> ToTarget(const std::optional<std::string>& text) {
  return text ? std::optional(Get(ParseTarget(*text))) : std::nullopt;
}

// A model's bytes, in memory or in a file.
struct Source {
  ConstBytes memory;
  std::unique_ptr<ByteSource> bytes;
};

struct ValidationLog {
  std::mutex mutex;
  std::vector<std::string> messages;
};

struct LoggedDevice {
  Device device;
  std::shared_ptr<ValidationLog> log;
};

LoggedDevice OpenDevice(const std::string& choice, const std::string& without, const nb::bytes& cache,
                        bool validate, bool poison) {
  const auto log = std::make_shared<ValidationLog>();
  const BackendOptions options{.device = choice,
                               .allow_software = true,
                               .without = without,
                               .cache_folder = {cache.c_str(), cache.size()},
                               .on_load_progress = KeepLoading,
                               .validation = validate,
                               .on_validation_message =
                                   [log](std::string_view message) {
                                     fmt::print(stderr, "tosavk: validation: {}\n", message);
                                     const std::lock_guard lock(log->mutex);
                                     log->messages.emplace_back(message);
                                   },
                               .poison = poison};
  return {Get(WithoutGil([&] { return Device::Open(options); })), log};
}

nb::tuple ToPython(const DeviceDescription& device) {
  return nb::make_tuple(device.index, Text(device.name), Text(device.driver), device.type, device.features);
}

nb::list ToPython(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors)
    list.append(nb::make_tuple(Text(tensor.name), Name(tensor.dtype), tensor.shape));
  return list;
}

nb::tuple ToPython(const ModelInfo& model) {
  nb::dict operators;
  for (const OperatorCount& entry : model.operators) operators[entry.name.c_str()] = entry.count;
  return nb::make_tuple(ToPython(model.inputs), ToPython(model.outputs), operators,
                        Get(FormatTarget(model.target)));
}

nb::tuple ToPython(const ProgramInfo& info) {
  nb::list dispatches;
  for (const DispatchSummary& dispatch : info.plan.dispatches) {
    const KernelSummary& kernel = info.plan.kernels[dispatch.kernel];
    dispatches.append(nb::make_tuple(dispatch.kernel, kernel.family, kernel.matrix_units, dispatch.label));
  }
  return nb::make_tuple(dispatches, info.plan.arena_bytes, info.plan.peak_live_bytes,
                        info.plan.constant_bytes, info.kernels_compiled, info.kernels_from_cache);
}

DType ToDType(std::string_view name) {
  auto dtype = DType::kFp8E5M2;
  while (dtype != DType::kUnknown && Name(dtype) != name) dtype = DType(std::to_underlying(dtype) - 1);
  return dtype;
}

// NumPy's own import refuses BF16 and FP8, so this gives the same memory as unsigned integers, with
// DLPack's code for what they are.
nb::tuple ViewDlpack(const nb::ndarray<nb::ro, nb::device::cpu>& array) {
  using Array = std::remove_cvref_t<decltype(array)>;
  const nb::capsule owner(new Array(array), [](void* copy) noexcept { delete static_cast<Array*>(copy); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype bits{std::to_underlying(nb::dlpack::dtype_code::UInt), array.dtype().bits, 1};
  const nb::ndarray<nb::numpy, nb::ro> view(array.data(), shape.size(), shape.data(), owner,
                                            array.stride_ptr(), bits);
  return nb::make_tuple(view, array.dtype().code);
}

void BindModels(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def_static("memory",
                  [](const ConstBytes& data) {
                    return Source{data, std::make_unique<SpanSource>(
                                            std::as_bytes(std::span(data.data(), data.size())))};
                  })
      .def_static("file", [](const nb::bytes& path) {
        return Source{{}, std::make_unique<FileSource>(Get(FileSource::Open({path.c_str(), path.size()})))};
      });

  module.def(
      "describe",
      [](const Source& source, const std::optional<std::string>& target) {
        const std::optional<TargetWords> words = ToTarget(target);
        Get(RefuseOtherFormats(*source.bytes), Blame::kModel);
        return ToPython(Get(WithoutGil([&] { return DescribeModel(*source.bytes, words); }), Blame::kModel));
      },
      "source"_a, "target"_a.none());
}

void BindDevices(nb::module_& module) {
  module.def("environment", [] {
    const BackendOptions options = OptionsFromEnvironment();
    const std::string& cache = options.cache_folder;
    return nb::make_tuple(Text(options.device), Text(options.without), nb::bytes(cache.data(), cache.size()));
  });
  module.def("devices", [](const std::string& without) {
    nb::list list;
    for (const DeviceDescription& device : Get(WithoutGil([&] { return ListDevices(without); }))) {
      list.append(ToPython(device));
    }
    return list;
  });

  nb::class_<LoggedDevice>(module, "Device")
      .def_static("open", OpenDevice)
      .def("describe", [](const LoggedDevice& self) { return ToPython(self.device.backend().Description()); })
      .def("validation_messages",
           [](const LoggedDevice& self) {
             const std::lock_guard lock(self.log->mutex);
             nb::list list;
             for (const std::string& message : self.log->messages) list.append(Text(message));
             return list;
           })
      .def("allocate",
           [](const LoggedDevice& self, std::string_view dtype, const std::vector<int64_t>& shape) {
             return Get(WithoutGil([&] { return Tensor::Allocate(self.device, ToDType(dtype), shape); }));
           })
      .def(
          "load",
          [](const LoggedDevice& self, const Source& source, const std::optional<std::string>& target) {
            const std::optional<TargetWords> words = ToTarget(target);
            auto session = WithoutGil([&] { return Session::Load(self.device, *source.bytes, words); });
            if (PyErr_Occurred()) throw nb::python_error();
            return Get(std::move(session), Blame::kModel);
          },
          "source"_a, "target"_a.none());

  nb::class_<Tensor>(module, "Tensor")
      .def("write",
           [](const Tensor& self, const ConstBytes& data) {
             Get(WithoutGil([&] { return self.Write(std::as_bytes(std::span(data.data(), data.size()))); }));
           })
      .def("read", [](const Tensor& self, const Bytes& data) {
        Get(WithoutGil(
            [&] { return self.Read(std::as_writable_bytes(std::span(data.data(), data.size()))); }));
      });
}

void BindRuns(nb::module_& module) {
  using Tensors = const std::vector<Tensor>&;

  nb::class_<Submission>(module, "Submission").def("wait", [](const Submission& self, uint64_t nanoseconds) {
    return Get(WithoutGil([&] { return self.Wait({nanoseconds}); }));
  });

  nb::class_<Session>(module, "Session")
      .def("plan", [](const Session& self) { return ToPython(self.info()); })
      .def("reset", [](const Session& self) { Get(WithoutGil([&] { return self.ResetVariables(); })); })
      .def("submit",
           [](const Session& self, Tensors inputs, Tensors outputs, uint64_t nanoseconds) {
             return Get(WithoutGil([&] { return self.Submit(inputs, outputs, {nanoseconds}); }));
           })
      .def("profile", [](const Session& self, Tensors inputs, Tensors outputs) {
        nb::list list;
        for (const DispatchTiming& time : Get(WithoutGil([&] { return self.Profile(inputs, outputs); }))) {
          list.append(nb::make_tuple(time.dispatch, time.duration_ns));
        }
        return list;
      });
}

}  // namespace

NB_MODULE(_native, module) {
  // Objects that a daemon thread holds at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  module.attr("__version__") = TOSAVK_VERSION;
  module.def("view_dlpack", ViewDlpack, "array"_a.noconvert());
  BindModels(module);
  BindDevices(module);
  BindRuns(module);
}

}  // namespace tosavk::python

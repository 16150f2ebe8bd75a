// tosavk._native: Session for Python, on raw bytes. The package's Python files add NumPy.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "base/result.h"
#include "tosa/host_types.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"
#include "tosa/writer.h"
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
      .attr("_from_native")(Name(error.code), Text(error.message), blame == Blame::kModel, number,
                            Text(LimitPassed(error)));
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

std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::span<const std::byte> ToSpan(const ConstBytes& data) {
  return std::as_bytes(std::span(data.data(), data.size()));
}

// Loading may be ended by a signal's handler, whose exception is then the one to raise.
template <typename Call>
Session Compile(Call call, Blame blame) {
  Result<Session> session = WithoutGil(call);
  if (PyErr_Occurred()) throw nb::python_error();
  return Get(std::move(session), blame);
}

using NamedLimits = std::vector<std::pair<std::string, uint64_t>>;

ProgramLimits ToLimits(const NamedLimits& named) {
  ProgramLimits limits;
  for (const auto& [name, value] : named) Get(SetLimit(limits, name, value));
  return limits;
}

struct ValidationLog {
  std::mutex mutex;
  std::vector<std::string> messages;
};

struct LoggedDevice {
  Device device;
  std::shared_ptr<ValidationLog> log;
};

LoggedDevice OpenDevice(const std::string& choice, const std::string& without, const nb::bytes& cache,
                        bool validate, bool poison, const NamedLimits& limits) {
  const auto log = std::make_shared<ValidationLog>();
  const BackendOptions options{.device = choice,
                               .allow_software = true,
                               .without = without,
                               .cache_folder = ToString(cache),
                               .program_limits = ToLimits(limits),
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

nb::tuple ToPython(const Port& port) {
  nb::list shape;
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const bool is_named = axis < port.axes.size() && !port.axes[axis].empty();
    shape.append(port.shape[axis] != kOpenSize ? nb::cast(port.shape[axis])
                 : is_named                    ? Text(port.axes[axis])
                                               : nb::none());
  }
  const auto& scale = port.quantization;
  return nb::make_tuple(
      Text(port.name), Name(DeviceType(port.dtype)), port.has_rank ? nb::object(shape) : nb::none(),
      scale ? nb::object(nb::make_tuple(scale->scale, scale->zero_point)) : nb::none(), Name(port.dtype));
}

nb::tuple ToPython(const ProgramInfo& info) {
  nb::list dispatches;
  for (const DispatchSummary& dispatch : info.plan.dispatches) {
    const KernelSummary& kernel = info.plan.kernels[dispatch.kernel];
    dispatches.append(nb::make_tuple(dispatch.kernel, kernel.family, kernel.matrix_units, dispatch.label));
  }
  return nb::make_tuple(dispatches, info.plan.arena_bytes, info.plan.peak_live_bytes,
                        info.plan.constant_bytes, info.kernels_compiled, info.kernels_from_cache,
                        info.shared_bytes, info.uploaded_bytes);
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

using Shape = std::vector<int64_t>;
using TypeNames = std::vector<std::optional<std::string>>;

// From `path` if there is no `data`.
Model OpenModel(const nb::bytes& path, const std::optional<ConstBytes>& data,
                const std::optional<std::string>& target, std::string_view dtype, bool keep_types,
                const std::vector<std::pair<std::string, Shape>>& shapes, std::optional<bool> split,
                std::string_view weights, const std::vector<std::pair<std::string, std::string>>& state,
                const NamedLimits& limits) {
  ModelOptions options{.dtype = TypeNamed(dtype),
                       .keep_types = keep_types,
                       .limits = ToLimits(limits),
                       .weights = TypeNamed(weights)};
  for (const auto& [input, output] : state) options.state.push_back({input, output});
  options.split = !split ? Split::kIfTooLarge : *split ? Split::kAlways : Split::kNever;
  if (target) options.target = Get(ParseTarget(*target));
  for (const auto& [name, shape] : shapes) options.shapes.push_back({name, shape});
  const std::string name = ToString(path);
  return Get(WithoutGil([&] {
               return data ? Model::Read(SpanSource(ToSpan(*data)), options) : Model::Open(name, options);
             }),
             Blame::kModel);
}

nb::bytes MarkTypes(const nb::bytes& file, const TypeNames& inputs, const TypeNames& outputs) {
  const SpanSource source(std::as_bytes(std::span(file.c_str(), file.size())));
  const ModelInfo info = Get(DescribeModel(source), Blame::kModel);
  if (inputs.size() != info.inputs.size() || outputs.size() != info.outputs.size())
    throw nb::value_error("there must be a type for each input and output");
  tosa::HostTypes types;
  for (const auto& name : inputs) types.inputs.push_back(TypeNamed(name.value_or("")));
  for (const auto& name : outputs) types.outputs.push_back(TypeNamed(name.value_or("")));
  tosa::Graph graph = Get(tosa::Read(Get(tosa::ReadBytes(source, {}))));
  tosa::MarkHostTypes(graph, types);
  const std::vector<std::byte> marked = tosa::Write(graph);
  return nb::bytes(marked.data(), marked.size());
}

// `show` gets the share that is done. If it or a signal's handler raises, that ends the tuning.
nb::tuple TuneModel(const LoggedDevice& device, const Model& model, const std::vector<Tensor>& inputs,
                    double seconds, const nb::callable& show) {
  const auto on_progress = [&, caller = PyThreadState_Get(), id = std::this_thread::get_id()](double done) {
    if (std::this_thread::get_id() != id) return true;
    TakeGil(caller);
    try {
      if (PyErr_CheckSignals() == 0) show(done);
    } catch (nb::python_error& error) {
      error.restore();
    }
    const bool keep = !PyErr_Occurred();
    PyEval_SaveThread();
    return keep;
  };
  Result<TuneReport> tuned =
      WithoutGil([&] { return Tune(device.device, model, inputs, {seconds, on_progress}); });
  if (PyErr_Occurred()) throw nb::python_error();
  const TuneReport report = Get(std::move(tuned));
  return nb::make_tuple(report.candidates, report.rejected, report.improved, report.before_us,
                        report.after_us, nb::bytes(report.store.data(), report.store.size()));
}

void BindModels(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def("__init__", [](Port* self, std::string_view dtype,
                          const Shape& shape) { new (self) Port{"", TypeNamed(dtype), shape}; })
      .def("describe", [](const Port& self) { return ToPython(self); })
      .def("__str__", [](const Port& self) { return Text(self.Describe()); })
      .def("accepts", [](const Port& self, std::string_view dtype, const Shape& shape) {
        return Accepts(self, {TypeNamed(dtype), shape});
      });

  nb::class_<Model>(module, "Model")
      .def_static("open", OpenModel, "path"_a, "data"_a.none(), "target"_a.none(), "dtype"_a, "keep_types"_a,
                  "shapes"_a, "split"_a.none(), "weights"_a, "state"_a, "limits"_a)
      .def("ports", [](const Model& self) { return std::pair(self.inputs(), self.outputs()); })
      .def("describe",
           [](const Model& self) {
             nb::dict operators;
             for (const OperatorCount& entry : self.info().operators)
               operators[entry.name.c_str()] = entry.count;
             std::vector<Port> variables;
             for (const TensorInfo& variable : self.info().variables)
               variables.push_back({variable.name, variable.dtype, variable.shape});
             return nb::make_tuple(operators, FormatTarget(self.info().target).value_or(""), variables);
           })
      .def("write_files", [](const Model& self, const nb::callable& append) {
        for (const ModelFile& file : Get(self.ToFiles())) {
          for (const std::span<const std::byte> piece : file.pieces)
            append(file.suffix,
                   nb::ndarray<nb::numpy, const uint8_t>(piece.data(), {piece.size()}, nb::find(self)));
        }
      });

  module.def("mark_types", MarkTypes);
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
             return Get(WithoutGil([&] { return Tensor::Allocate(self.device, TypeNamed(dtype), shape); }));
           })
      .def("memory_bytes",
           [](const LoggedDevice& self) {
             const Usage usage = self.device.backend().GetUsage();
             return std::pair(usage.memory_bytes, usage.peak_memory_bytes);
           })
      .def("tune", TuneModel)
      .def("load", [](const LoggedDevice& self, const Model& model) {
        return Compile([&] { return Session::Load(self.device, model); }, Blame::kModel);
      });

  nb::class_<Tensor>(module, "Tensor")
      .def("write",
           [](const Tensor& self, const Port& port, std::string_view dtype, const Shape& shape,
              const ConstBytes& data, const std::string& what) {
             std::vector<std::byte> scratch;
             Get(WithoutGil([&] {
               return ToDevice(port, {TypeNamed(dtype), shape, ToSpan(data)}, what, scratch)
                   .and_then([&](auto bytes) { return self.Write(bytes); });
             }));
           })
      .def("read", [](const Tensor& self, const Port& port, std::string_view dtype, const Bytes& data) {
        Get(WithoutGil([&] {
          return ReadTensor(self, port, TypeNamed(dtype),
                            std::as_writable_bytes(std::span(data.data(), data.size())));
        }));
      });
}

void BindRuns(nb::module_& module) {
  using Tensors = const std::vector<Tensor>&;

  nb::class_<Submission>(module, "Submission")
      .def("wait",
           [](const Submission& self, uint64_t nanoseconds) {
             return Get(WithoutGil([&] { return self.Wait({nanoseconds}); }));
           })
      .def("stop", [](const Submission& self) { Get(self.Stop()); });

  nb::class_<Session>(module, "Session")
      .def("ports", [](const Session& self) { return std::pair(self.inputs(), self.outputs()); })
      .def("for_shapes",
           [](const Session& self, const std::vector<Shape>& shapes) {
             return Compile([&] { return self.ForShapes(shapes); }, Blame::kCaller);
           })
      .def("load_sharing",
           [](const Session& self, const Model& model) {
             return Compile([&] { return Session::LoadSharing(self, model); }, Blame::kModel);
           })
      .def("dequantizes",
           [](const Session& self, const std::vector<std::string>& names) {
             std::vector<DType> types;
             for (const std::string& name : names) types.push_back(TypeNamed(name));
             return Dequantizes(self.inputs(), types);
           })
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

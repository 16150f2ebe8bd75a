// tosavk._native: Session for Python, on raw bytes. The package's Python files add NumPy.
// This file has models and devices.
#include <mutex>

#include "base/result.h"
#include "binding.h"
#include "session/open_to_load.h"
#include "tosa/host_types.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"
#include "tosa/writer.h"
#include "tosavk/session.h"

namespace tosavk::python {
namespace {

std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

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
                               .on_load_progress = [](uint32_t, uint32_t) { return KeepGoing(); },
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

nb::object ToPython(const DeviceDescription& device) {
  return Record("index"_a = device.index, "name"_a = Text(device.name), "driver"_a = Text(device.driver),
                "type"_a = device.type, "features"_a = device.features);
}

nb::object ToPython(const Port& port) {
  nb::list shape;
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const bool is_named = axis < port.axes.size() && !port.axes[axis].empty();
    shape.append(port.shape[axis] != kOpenSize ? nb::cast(port.shape[axis])
                 : is_named                    ? Text(port.axes[axis])
                                               : nb::none());
  }
  const auto& scale = port.quantization;
  return Record("name"_a = Text(port.name), "device_type"_a = Name(port.OnDevice().dtype),
                "host_type"_a = Name(port.dtype), "shape"_a = port.has_rank ? nb::object(shape) : nb::none(),
                "scale"_a = scale ? nb::object(nb::make_tuple(scale->scale, scale->zero_point)) : nb::none());
}

// NumPy's own import refuses BF16 and FP8, so this gives the same memory as unsigned integers, with
// DLPack's code for what they are.
nb::tuple ViewDlpack(const nb::ndarray<nb::ro, nb::device::cpu>& array) {
  using Lent = std::remove_cvref_t<decltype(array)>;
  const nb::capsule owner(new Lent(array), [](void* copy) noexcept { delete static_cast<Lent*>(copy); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype bits{std::to_underlying(nb::dlpack::dtype_code::UInt), array.dtype().bits, 1};
  const nb::ndarray<nb::numpy, nb::ro> view(array.data(), shape.size(), shape.data(), owner,
                                            array.stride_ptr(), bits);
  return nb::make_tuple(view, array.dtype().code);
}

using TypeNames = std::vector<std::optional<std::string>>;

// From `path` if there is no `data`.
Model OpenModel(const nb::bytes& path, const std::optional<ConstBytes>& data,
                const std::optional<std::string>& target, std::string_view dtype, bool keep_types,
                const std::vector<std::pair<std::string, Shape>>& shapes, bool split,
                std::string_view weights, const std::vector<std::pair<std::string, std::string>>& state,
                const NamedLimits& limits, std::optional<uint64_t> seed,
                const std::vector<std::string>& overrides, bool only_loads) {
  ModelOptions options{.dtype = TypeNamed(dtype),
                       .keep_types = keep_types,
                       .limits = ToLimits(limits),
                       .weights = TypeNamed(weights),
                       .seed = seed,
                       .overrides = overrides};
  for (const auto& [input, output] : state) options.state.push_back({input, output});
  options.split = split ? Split::kAlways : Split::kIfTooLarge;
  if (target) options.target = Get(ParseTarget(*target));
  for (const auto& [name, shape] : shapes) options.shapes.push_back({name, shape});
  const std::string name = ToString(path);
  const auto open = [&] {
    if (data) return Model::Read(SpanSource(ToSpan(*data)), options);
    return only_loads ? OpenToLoad(name, options) : Model::Open(name, options);
  };
  return Get(WithoutGil(open), Blame::kModel);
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

void BindModels(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def("__init__",
           [](Port* self, std::string_view dtype, const Shape& shape) {
             new (self) Port{.dtype = TypeNamed(dtype), .shape = shape, .is_wide = dtype.ends_with("int64")};
           })
      .def("describe", [](const Port& self) { return ToPython(self); })
      .def("__str__", [](const Port& self) { return Text(self.Describe()); });

  nb::class_<Model>(module, "Model")
      .def_static("open", OpenModel, "path"_a, "data"_a.none(), "target"_a.none(), "dtype"_a, "keep_types"_a,
                  "shapes"_a, "split"_a, "weights"_a, "state"_a, "limits"_a, "seed"_a.none(), "overrides"_a,
                  "only_loads"_a)
      .def("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def("metadata",
           [](const Model& self) {
             nb::dict entries;
             for (const auto& [key, value] : self.metadata()) entries[Text(key)] = Text(value);
             return entries;
           })
      .def("ports", [](const Model& self) { return std::pair(self.inputs(), self.outputs()); })
      .def("describe", [](const Model& self) {
        nb::dict operators;
        for (const OperatorCount& entry : self.info().operators) operators[entry.name.c_str()] = entry.count;
        std::vector<Port> variables;
        for (const TensorInfo& variable : self.info().variables)
          variables.push_back({variable.name, variable.dtype, variable.shape});
        return Record("operators"_a = operators, "target"_a = FormatTarget(self.info().target).value_or(""),
                      "variables"_a = std::move(variables));
      });

  module.def("mark_types", MarkTypes);
}

void BindDevices(nb::module_& module) {
  module.def("environment", [] {
    const BackendOptions options = OptionsFromEnvironment();
    const std::string& cache = options.cache_folder;
    return Record("device"_a = Text(options.device), "without"_a = Text(options.without),
                  "cache"_a = nb::bytes(cache.data(), cache.size()));
  });
  module.def("devices", [](const std::string& without) {
    nb::list list;
    for (const DeviceDescription& device : Get(WithoutGil([&] { return ListDevices(without); }))) {
      list.append(ToPython(device));
    }
    return list;
  });

  nb::class_<LoggedDevice>(module, "Device")
      .def_static("open", OpenDevice, "choice"_a, "without"_a, "cache"_a, "validate"_a, "poison"_a,
                  "limits"_a)
      .def("describe", [](const LoggedDevice& self) { return ToPython(self.device.backend().Description()); })
      .def("validation_messages",
           [](const LoggedDevice& self) {
             const std::lock_guard lock(self.log->mutex);
             nb::list list;
             for (const std::string& message : self.log->messages) list.append(Text(message));
             return list;
           })
      .def("allocate",
           [](const LoggedDevice& self, const Port& port) {
             return Get(WithoutGil([&] { return Tensor::Allocate(self.device, port); }));
           })
      .def("memory_bytes",
           [](const LoggedDevice& self) {
             const Usage usage = self.device.backend().GetUsage();
             return std::pair(usage.memory_bytes, usage.peak_memory_bytes);
           })
      .def("capacity",
           [](const LoggedDevice& self, const NamedLimits& limits) {
             return std::pair(self.device.backend().Description().memory_bytes,
                              ToLimits(limits).max_memory_bytes);
           })
      .def("load", [](const LoggedDevice& self, const Model& model) {
        return Get(WithoutGil([&] { return Session::Load(self.device, model); }), Blame::kModel);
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
  BindComparing(module);
  BindFiles(module);
  BindSampling(module);
  BindQuantizing(module);
}

}  // namespace tosavk::python

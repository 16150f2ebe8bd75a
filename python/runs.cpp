// Tensors, sessions and their runs.
#include <algorithm>
#include <thread>

#include "binding.h"

namespace tosavk::python {
namespace {

using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::span<std::byte> ToWritable(const Bytes& data) {
  return std::as_writable_bytes(std::span(data.data(), data.size()));
}

// Python knows a name that is not UTF-8 by its escaped form.
std::string NameOf(nb::handle name, std::span<const Port> ports) {
  const nb::bytes encoded =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "backslashreplace"));
  if (!encoded.is_valid()) throw nb::python_error();
  std::string text(encoded.c_str(), encoded.size());
  if (!text.contains('\\')) return text;
  const auto port =
      std::ranges::find_if(ports, [&](const Port& each) { return Text(each.name).equal(name); });
  return port == ports.end() ? text : port->name;
}

// Pairs of a name, which may be empty, and a Tensor or an Array.
class Inputs {
 public:
  Inputs(const nb::list& pairs, std::span<const Port> ports) {
    arrays_.reserve(pairs.size());
    inputs_.reserve(pairs.size());
    for (const nb::handle pair : pairs) {
      const nb::object value = pair[1];
      std::string name = NameOf(pair[0], ports);
      if (nb::isinstance<Tensor>(value)) {
        inputs_.push_back({std::move(name), nb::cast<Tensor>(value)});
      } else {
        inputs_.push_back({std::move(name), ViewOf(arrays_.emplace_back(nb::cast<Array>(value)))});
      }
    }
  }

  std::span<const Input> get() const { return inputs_; }

 private:
  std::vector<Array> arrays_;
  std::vector<Input> inputs_;
};

nb::object ToPython(const ProgramInfo& info) {
  nb::list dispatches, dimensions, guards, fallbacks;
  for (const DispatchSummary& dispatch : info.plan.dispatches) {
    const KernelSummary& kernel = info.plan.kernels[dispatch.kernel];
    dispatches.append(Record("kernel"_a = dispatch.kernel, "family"_a = kernel.family,
                             "matrix_units"_a = kernel.matrix_units, "label"_a = dispatch.label));
  }
  for (const auto& each : info.plan.dimensions) {
    dimensions.append(Record("symbol"_a = each.symbol, "name"_a = Text(each.name), "least"_a = each.least,
                             "most"_a = each.most, "equals"_a = each.equals, "cause"_a = Text(each.cause)));
  }
  for (const auto& guard : info.plan.guards)
    guards.append(Record("condition"_a = guard.condition, "cause"_a = Text(guard.cause)));
  for (const std::string& fallback : info.fallbacks) fallbacks.append(Text(fallback));
  return Record("dispatches"_a = dispatches, "dimensions"_a = dimensions, "guards"_a = guards,
                "fallbacks"_a = fallbacks, "arena_bytes"_a = info.plan.arena_bytes,
                "peak_live_bytes"_a = info.plan.peak_live_bytes,
                "constant_bytes"_a = info.plan.constant_bytes, "kernels_compiled"_a = info.kernels_compiled,
                "kernels_from_cache"_a = info.kernels_from_cache, "shared_bytes"_a = info.shared_bytes,
                "uploaded_bytes"_a = info.uploaded_bytes);
}

// `show` gets the share that is done. If it or a signal's handler raises, that ends the tuning.
nb::object TuneModel(const Session& session, const Model& model, const nb::list& given, double seconds,
                     const nb::callable& show) {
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
  const Inputs inputs(given, model.inputs());
  const TuneReport report =
      Get(WithoutGil([&] { return TuneOn(session.device(), model, inputs.get(), {seconds, on_progress}); }));
  return Record("candidates"_a = report.candidates, "rejected"_a = report.rejected,
                "improved"_a = report.improved, "before_us"_a = report.before_us,
                "after_us"_a = report.after_us,
                "store"_a = nb::bytes(report.store.data(), report.store.size()));
}

void BindTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("port", [](const Tensor& self) { return self.port(); })
      .def("write",
           [](const Tensor& self, const Array& array, const std::string& what) {
             Get(WithoutGil([&] { return WriteTensor(self, ViewOf(array), what); }));
           })
      .def("read", [](const Tensor& self, std::string_view dtype, const Bytes& data) {
        Get(WithoutGil([&] { return ReadTensor(self, self.port(), TypeNamed(dtype), ToWritable(data)); }));
      });
}

void BindSubmission(nb::module_& module) {
  nb::class_<Submission>(module, "Submission")
      .def("done", [](const Submission& self) { return Get(WithoutGil([&] { return self.Wait({1}); })); })
      .def("finish",
           [](const Submission& self, uint64_t nanoseconds) {
             Get(WithoutGil([&] { return self.Finish({nanoseconds}, KeepGoing); }));
           })
      .def("stop", [](const Submission& self) { Get(self.Stop()); })
      .def("outputs", [](const Submission& self) { return Get(self.Outputs()); })
      .def("result_types",
           [](const Submission& self) {
             nb::list types;
             for (const TensorType& type : Get(self.ResultTypes()))
               types.append(nb::make_tuple(Name(type.dtype), type.shape));
             return types;
           })
      .def("read_all",
           [](const Submission& self, const std::vector<std::pair<std::string_view, Bytes>>& arrays) {
             std::vector<DType> types;
             std::vector<std::span<std::byte>> room;
             for (const auto& [dtype, data] : arrays) {
               types.push_back(TypeNamed(dtype));
               room.push_back(ToWritable(data));
             }
             Get(WithoutGil([&] { return self.ReadAll(types, room); }));
           })
      .def("read", [](const Submission& self, size_t output, std::string_view dtype, const Bytes& data) {
        Get(WithoutGil([&] { return self.Read(output, TypeNamed(dtype), ToWritable(data)); }));
      });
}

void BindSession(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def("ports", [](const Session& self) { return std::pair(self.inputs(), self.outputs()); })
      .def("load_sharing",
           [](const Session& self, const Model& model) {
             return Get(WithoutGil([&] { return Session::LoadSharing(self, model); }), Blame::kModel);
           })
      .def("plan",
           [](const Session& self) {
             const std::shared_ptr<const ProgramInfo> info = self.LastInfo();
             return info ? ToPython(*info) : nb::none();
           })
      .def("compile_counts",
           [](const Session& self) {
             const CompileCounts counts = self.GetCompileCounts();
             return Record("classes"_a = counts.classes, "fixed_shapes"_a = counts.fixed_shapes,
                           "evaluations"_a = counts.evaluations,
                           "kernels_compiled"_a = counts.kernels_compiled,
                           "kernels_from_cache"_a = counts.kernels_from_cache);
           })
      .def("reset", [](const Session& self) { Get(WithoutGil([&] { return self.ResetVariables(); })); })
      .def("start",
           [](const Session& self, const nb::list& given, uint64_t nanoseconds) {
             const Inputs inputs(given, self.inputs());
             return Get(WithoutGil([&] { return self.Start(inputs.get(), {nanoseconds}, KeepGoing); }));
           })
      .def(
          "execute",
          [](const Session& self, const nb::list& given, uint64_t nanoseconds, nb::handle is_cancelled) {
            const Inputs inputs(given, self.inputs());
            const Cancellation cancellation(is_cancelled);
            return Get(WithoutGil([&] { return self.Execute(inputs.get(), {nanoseconds}, KeepGoing); }));
          },
          "inputs"_a, "timeout"_a, "is_cancelled"_a = nb::none())
      .def("profile",
           [](const Session& self, const nb::list& given) {
             const Inputs inputs(given, self.inputs());
             const RunProfile profile =
                 Get(WithoutGil([&] { return self.ProfileRun(inputs.get(), KeepGoing); }));
             nb::list times;
             for (const DispatchTiming& time : profile.timings)
               times.append(nb::make_tuple(time.dispatch, time.duration_ns));
             return nb::make_tuple(ToPython(*profile.info), times);
           })
      .def("tune", TuneModel);
}

}  // namespace

void BindRuns(nb::module_& module) {
  BindTensor(module);
  BindSubmission(module);
  BindSession(module);
}

}  // namespace tosavk::python

// Saving models, and folders for temporary files. Paths are bytes, as `os.fsencode` gives them.
#include "base/file_error.h"
#include "base/scratch_folder.h"
#include "binding.h"
#include "session/outputs.h"

namespace tosavk::python {
namespace {

using Scales = std::vector<std::optional<std::pair<double, int>>>;

std::string PathOf(const nb::bytes& path) { return {path.c_str(), path.size()}; }

std::vector<std::optional<Quantization>> ToQuantizations(const Scales& scales) {
  std::vector<std::optional<Quantization>> all;
  for (const auto& scale : scales)
    all.push_back(scale.transform([](const auto& pair) { return std::make_from_tuple<Quantization>(pair); }));
  return all;
}

ScratchFolder MakeScratch(const nb::bytes& parent) {
  return Get(WithoutGil([path = PathOf(parent)] {
    ScratchFolder::RemoveAbandoned(path);
    return ScratchFolder::In(path);
  }));
}

}  // namespace

void BindFiles(nb::module_& module) {
  module.def("check_output", [](const nb::bytes& path, bool is_split, const std::vector<nb::bytes>& sources) {
    std::vector<std::string> paths;
    for (const nb::bytes& source : sources) paths.push_back(PathOf(source));
    Get(CheckModelOutput(PathOf(path), is_split, paths));
  });
  module.def("save", [](const Model& model, const nb::bytes& path) {
    Get(WithoutGil([&, name = PathOf(path)] { return model.Save(name); }), Blame::kModel);
  });
  module.def("with_scales", [](const Model& model, const Scales& inputs, const Scales& outputs) {
    return Get(model.WithScales(ToQuantizations(inputs), ToQuantizations(outputs)), Blame::kModel);
  });

  // Python's own `st_ctime` is the time of creation on Windows.
  module.def("last_change", [](const nb::bytes& path) {
    return Get(OrFileError("read", PathOf(path), os::Status(PathOf(path)))).last_change;
  });

  nb::class_<ScratchFolder>(module, "ScratchFolder")
      .def_static("make", MakeScratch)
      .def("path", [](const ScratchFolder& self) { return nb::bytes(self.path().string().c_str()); })
      .def("remove", &ScratchFolder::Remove);
}

}  // namespace tosavk::python

#include "cli/setup.h"

#include <cmath>

#include "base/text.h"
#include "cli/progress.h"
#include "cli/shapes.h"
#include "session/shapes.h"

namespace tosavk::cli {

Outcome<std::vector<NamedShape>> GivenShapes(const Options& options) {
  ShapeArguments shapes = TRY(ParseShapes(options.shapes));
  if (!shapes.ranged.empty()) return WrongCall("only bench takes a range in --shape");
  return std::move(shapes.fixed);
}

Outcome<ModelOptions> ModelOptionsOf(const Options& options) {
  ModelOptions model{.dtype = options.dtype == "float16"    ? DType::kFp16
                              : options.dtype == "bfloat16" ? DType::kBf16
                                                            : DType::kFp32,
                     .limits = options.backend.program_limits,
                     .split = Split::kIfTooLarge,
                     .seed = options.seed,
                     .overrides = options.overrides};
  if (!options.target.empty()) model.target = TRY(ParseTarget(options.target));
  model.shapes = TRY(GivenShapes(options));
  return model;
}

Outcome<Model> OpenModel(const std::string& path, const Options& options) {
  const ModelOptions model_options = TRY(ModelOptionsOf(options));
  return BlameModel(path, Model::Open(path, model_options));
}

Outcome<Model> OpenModel(const std::string& path, Options options, std::vector<NamedShape> shapes) {
  options.shapes.clear();
  ModelOptions model_options = TRY(ModelOptionsOf(options));
  model_options.shapes = std::move(shapes);
  return BlameModel(path, Model::Open(path, model_options));
}

Outcome<ModelAtShapes> OpenAtShapes(const std::string& path, const Options& options) {
  if (options.fixed) {
    const Model model = TRY(OpenModel(path, options));
    return ModelAtShapes{model, model};
  }
  const std::vector<NamedShape> shapes = TRY(GivenShapes(options));
  const Model open = TRY(OpenModel(path, options, {}));
  return ModelAtShapes{open, TRY(BlameModel(path, open.Fix(shapes)))};
}

Outcome<> RequireFixed(std::span<const Port> inputs) {
  if (const Result<> fixed = RequireAllSizes(inputs); !fixed)
    return WrongCall("{} with --shape", fixed.error().message);
  return {};
}

bool IsAutoDevice(const Options& options) {
  const std::string& choice = options.backend.device;
  return choice.empty() || Lower(choice) == "auto";
}

Outcome<Device> OpenDevice(const Options& options) {
  BackendOptions backend = options.backend;
  backend.on_load_progress = [](uint32_t done, uint32_t total) {
    done < total ? DrawProgress("Compiling kernels", done, total) : ClearProgress();
    return true;
  };
  Device device = TRY(Device::Open(backend));
  const DeviceDescription& description = device.backend().Description();
  if (IsAutoDevice(options) && description.type == "software") {
    Tell("note", Format("no GPU found; using the software driver {}", description.name));
  }
  return device;
}

Outcome<Session> Load(const Device& device, const Model& model, const std::string& path) {
  Result<Session> session = Session::Load(device, model);
  if (!session) ClearProgress();
  return BlameModel(path, std::move(session));
}

Timeout RunTimeout(const Options& options) {
  return {static_cast<uint64_t>(std::ceil(options.timeout_seconds * 1e9))};
}

}  // namespace tosavk::cli

#include "cli/setup.h"

#include <strings.h>

#include <charconv>
#include <cmath>
#include <ranges>

#include "cli/progress.h"

namespace tosavk::cli {
namespace {

// A name may hold '=' too. No sizes are a scalar's.
Outcome<NamedShape> ParseShape(const std::string& argument) {
  const size_t split = argument.rfind('=');
  NamedShape named{argument.substr(0, split)};
  bool is_sound = split != std::string::npos;
  for (const auto size : std::views::split(std::string_view(argument).substr(split + 1), 'x')) {
    const auto [end, error] = std::from_chars(size.begin(), size.end(), named.shape.emplace_back());
    is_sound &= error == std::errc() && end == size.end();
  }
  if (!is_sound) return WrongCall("--shape takes NAME=1x128, not {}", Quote(argument));
  return named;
}

}  // namespace

Outcome<ModelOptions> ModelOptionsOf(const Options& options) {
  ModelOptions model{.dtype = options.dtype == "float16"    ? DType::kFp16
                              : options.dtype == "bfloat16" ? DType::kBf16
                                                            : DType::kFp32,
                     .limits = options.backend.program_limits};
  if (!options.target.empty()) model.target = TRY(ParseTarget(options.target));
  for (const std::string& argument : options.shapes) model.shapes.push_back(TRY(ParseShape(argument)));
  return model;
}

Outcome<Model> OpenModel(const std::string& path, const Options& options) {
  const ModelOptions model_options = TRY(ModelOptionsOf(options));
  return BlameModel(path, Model::Open(path, model_options));
}

Outcome<> RequireFixed(const Model& model) {
  if (const Result<> fixed = model.RequireFixed(); !fixed)
    return WrongCall("{} with --shape", fixed.error().message);
  return {};
}

bool IsAutoDevice(const Options& options) {
  const std::string& choice = options.backend.device;
  return choice.empty() || strcasecmp(choice.c_str(), "auto") == 0;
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

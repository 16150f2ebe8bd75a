#include "cli/setup.h"

#include <strings.h>
#include <unistd.h>

#include <cmath>

namespace tosavk::cli {
namespace {

void DrawProgress(uint32_t done, uint32_t total) {
  constexpr uint64_t kWidth = 30;
  fmt::print(stderr, "\r\033[K");
  if (done >= total) return;
  fmt::print(stderr, "Compiling kernels [{:<{}}] {}/{}", std::string(kWidth * done / total, '#'), kWidth,
             done, total);
}

}  // namespace

Outcome<std::optional<TargetWords>> GivenTarget(const Options& options) {
  if (options.target.empty()) return std::nullopt;
  return TRY(ParseTarget(options.target));
}

Outcome<Model> OpenModel(const std::string& path, const Options& options) {
  const std::optional<TargetWords> given = TRY(GivenTarget(options));
  FileSource file = TRY(FileSource::Open(path));
  TRY(BlameModel(path, RefuseOtherFormats(file)));
  ModelInfo info = TRY(BlameModel(path, DescribeModel(file, given)));
  const TargetWords target = given.value_or(info.target);
  Scales scales = TRY(ReadScales(path, file, info));
  return Model{path, std::move(file), std::move(info), target, std::move(scales)};
}

bool IsAutoDevice(const Options& options) {
  const std::string& choice = options.backend.device;
  return choice.empty() || strcasecmp(choice.c_str(), "auto") == 0;
}

Outcome<Device> OpenDevice(const Options& options) {
  BackendOptions backend = options.backend;
  if (isatty(STDERR_FILENO)) {
    backend.on_load_progress = [](uint32_t done, uint32_t total) {
      DrawProgress(done, total);
      return true;
    };
  }
  Device device = TRY(Device::Open(backend));
  const DeviceDescription& description = device.backend().Description();
  if (IsAutoDevice(options) && description.type == "software") {
    Tell("note", Format("no GPU found; using the software driver {}", description.name));
  }
  return device;
}

Outcome<Session> Load(const Device& device, const Model& model) {
  Result<Session> session = Session::Load(device, model.file, model.target);
  if (!session && isatty(STDERR_FILENO)) DrawProgress(0, 0);
  return BlameModel(model.path, std::move(session));
}

Timeout RunTimeout(const Options& options) {
  return {static_cast<uint64_t>(std::ceil(options.timeout_seconds * 1e9))};
}

}  // namespace tosavk::cli

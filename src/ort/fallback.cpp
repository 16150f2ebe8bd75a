#include "ort/fallback.h"

#include "ort/memory.h"

namespace tosavk::ort {
namespace {

// ONNX Runtime limits the length of an option. This also bounds how deep sessions nest.
constexpr size_t kMaxExcludedChars = 2000, kMaxExcluded = 64;

// The option `exclude` with the refused nodes added, if it can name any more of them.
std::optional<std::string> Excluding(const Settings& settings, std::span<const std::string> refused) {
  std::set<std::string> names = settings.excluded;
  for (const std::string& quoted : refused) {
    if (quoted.size() > 2 && !quoted.contains(',')) names.insert(quoted.substr(1, quoted.size() - 2));
  }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ",") + name;
  if (names == settings.excluded || names.size() > kMaxExcluded || list.size() > kMaxExcludedChars)
    return std::nullopt;
  return list;
}

std::vector<const char*> Pointers(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

Fallback::Fallback(const tosa::SharedBytes& file, const Settings& settings,
                   std::span<const std::string> refused) {
  Ort::SessionOptions options;
  // Errors reach the caller, and the rest was said when the model was loaded.
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  if (std::optional<std::string> excluded = Excluding(settings, refused)) {
    std::unordered_map<std::string, std::string> given = settings.given;
    given["exclude"] = *std::move(excluded);
    std::vector<Ort::ConstEpDevice> devices = env_.GetEpDevices();
    std::erase_if(devices, [](Ort::ConstEpDevice device) {
      return std::string_view(device.EpName()) != kProviderName;
    });
    options.AppendExecutionProvider_V2(env_, {devices.at(0)}, given);
  }
  session_ = Ort::Session(env_, file->data(), file->size(), options);
  inputs_ = session_.GetInputNames();
  outputs_ = session_.GetOutputNames();
}

std::vector<Ort::Value> Fallback::Run(std::span<const OrtValue* const> inputs) {
  const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> feeds;
  for (const OrtValue* input : inputs) {
    const ArrayView view = ViewOf(input);
    MoveToHost(input);
    feeds.push_back(Ort::Value::CreateTensor(
        host, Writable(view.data).data(), view.data.size(), view.shape.data(), view.shape.size(),
        Ort::ConstValue(input).GetTensorTypeAndShapeInfo().GetElementType()));
  }
  return session_.Run(Ort::RunOptions(nullptr), Pointers(inputs_).data(), feeds.data(), feeds.size(),
                      Pointers(outputs_).data(), outputs_.size());
}

}  // namespace tosavk::ort

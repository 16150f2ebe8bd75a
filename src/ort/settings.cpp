#include "ort/settings.h"

#include <cstdio>
#include <filesystem>
#include <ranges>

#include "tosavk/session.h"

namespace tosavk::ort {
namespace {

constexpr std::string_view kPrefix = "ep.tosavkexecutionprovider.";

[[noreturn]] void Refuse(const std::string& message) {
  throw Ort::Exception("tosavk: " + message, ORT_INVALID_ARGUMENT);
}

DType FloatNamed(const std::string& name) {
  if (name == "float32") return DType::kFp32;
  if (name == "float16") return DType::kFp16;
  if (name == "bfloat16") return DType::kBf16;
  Refuse(Format("dtype must be float32, float16 or bfloat16, not {}", Quote(name)));
}

}  // namespace

Settings::Settings(const OrtSessionOptions* session, const OrtLogger* session_logger,
                   std::string_view runtime_version)
    : backend(OptionsFromEnvironment()), logger(session_logger) {
  // ONNX Runtime's own kernels are far faster than a software driver.
  backend.allow_software = false;
  fuses_captures = !runtime_version.starts_with("1.2");  // Releases before 1.30 may not.
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) given[key.substr(kPrefix.size())] = value;
  }
  for (const auto& [name, value] : given) {
    if (name == "device") {
      backend.device = value;
    } else if (name == "dtype") {
      dtype = FloatNamed(value);
    } else if (name == "cache") {
      backend.cache_folder = value == "off" ? "" : value;
    } else if (name == "exclude") {
      for (const auto item : std::views::split(value, ',')) excluded.emplace(std::string_view(item));
    } else if (name == "log") {
      if (value != "session" && value != "stderr")
        Refuse(Format("log must be session or stderr, not {}", Quote(value)));
      if (value == "stderr") logger = nullptr;
    } else {
      Refuse(Format("there is no option {}, only device, dtype, cache, exclude and log", Quote(name)));
    }
  }
}

void Settings::Log(OrtLoggingLevel level, const std::string& message) const {
  const std::string line = "tosavk: " + message;
  if (logger) {
    const std::filesystem::path file = "tosavk";  // Its characters are wide on Windows.
    Ort::Logger(logger).LogMessage(level, file.c_str(), 0, kProviderName, line.c_str());
  } else if (level > ORT_LOGGING_LEVEL_VERBOSE) {
    std::fprintf(stderr, "%s\n", line.c_str());
  }
}

}  // namespace tosavk::ort

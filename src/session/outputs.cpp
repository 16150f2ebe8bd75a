#include "session/outputs.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/guard.h"
#include "base/result.h"
#include "session/scales.h"
#include "session/weights_file.h"
#include "tosa/foreign.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

// Even as text, such a file is another tool's: a model in its text form, or a Git LFS pointer to one.
constexpr std::array kModelExtensions = {".onnx", ".onnx_data",   ".data", ".tflite",
                                         ".mlir", kWeightsSuffix, ".gguf"};

bool IsSource(const std::string& path, std::span<const std::string> sources) {
  const os::Expected<os::FileStatus> file = os::Status(path);
  return std::ranges::any_of(sources,
                             [&](const std::string& source) { return IsSameFile(file, os::Status(source)); });
}

// A few bytes may be beyond ASCII, as in names. Those of weights are so about half the time.
bool IsText(std::string_view head) {
  const auto is_odd = [](unsigned char byte) { return byte > 0x7e || (byte < ' ' && !std::isspace(byte)); };
  return !head.contains('\0') && std::ranges::count_if(head, is_odd) <= std::ssize(head) / 8;
}

// What the file holds, if a file of `kind` must not replace it.
Result<std::string_view> Protected(const std::string& path, FileKind kind) {
  const FileSource file = TRY(FileSource::Open(path));
  std::string head(std::min<uint64_t>(file.Size(), tosa::kHeadBytes), '\0');
  const std::span bytes = std::as_writable_bytes(std::span(head));
  TRY(file.ReadAt(0, bytes));
  if (head.empty()) return "";
  if (tosa::IsTosa(bytes)) return kind == FileKind::kGraph ? "" : "a TOSA model";
  if (head.starts_with("\x93NUMPY")) return kind == FileKind::kArray ? "" : "a NumPy array";
  if (IsOwnWeights(file)) return kind == FileKind::kWeights ? "" : "the weights of a split model";
  if (tosa::IsOnnx(bytes)) return "an ONNX model";
  // PowerShell may have saved scales as UTF-16.
  const bool is_text = IsText(head) || (kind == FileKind::kScales && head.starts_with("\xff\xfe"));
  const auto names_model = [](const os::Path& name) {
    return std::ranges::contains(kModelExtensions, name.extension().string());
  };
  if (is_text && !names_model(path) && !names_model(os::Canonical(path).value_or(path))) return "";
  return "data that tosavk did not write, such as another tool's model or weights";
}

}  // namespace

Result<> CheckOutput(const std::string& path, FileKind kind, std::span<const std::string> sources) {
  return Guard([&]() -> Result<> {
    if (Is(os::Kind::kFile, os::Status(path))) {
      if (IsSource(path, sources))
        return Fail(ErrorCode::kIncompatible, "cannot write {:?}: it is itself one of the inputs", path);
      if (const std::string_view held = TRY(Protected(path, kind)); !held.empty()) {
        return Fail(ErrorCode::kIncompatible,
                    "cannot write {:?}: it holds {}; choose another name, or delete it first", path, held);
      }
    }
    return CheckWritable(path);
  });
}

Result<> WriteOutputs(std::span<const Output> outputs, std::span<const std::string> stale,
                      std::span<const std::string> sources) {
  return Guard([&]() -> Result<> {
    std::vector<NewFile> files;
    for (const auto& [kind, file] : outputs) {
      TRY(CheckOutput(file.path, kind, sources));
      files.push_back(file);
    }
    std::vector<std::string> removed;
    for (const std::string& path : stale) {
      if (Is(os::Kind::kFile, os::Status(path)) && !IsSource(path, sources)) removed.push_back(path);
    }
    return WriteFiles(files, removed);
  });
}

Result<> CheckModelOutput(const std::string& path, bool is_split, std::span<const std::string> sources) {
  TRY(CheckOutput(path, FileKind::kGraph, sources));
  if (is_split) TRY(CheckOutput(path + kWeightsSuffix, FileKind::kWeights, sources));
  // They would be replaced or removed.
  if (os::Exists(path + kScalesSuffix)) TRY(CheckOutput(path + kScalesSuffix, FileKind::kScales, sources));
  return {};
}

}  // namespace tosavk

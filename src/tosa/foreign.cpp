#include "tosa/foreign.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::tosa {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kLfsStart = "version https://git-lfs",
                           kLfsPointer = "a Git LFS pointer; fetch it with git lfs pull";

// A ModelProto starts with its small ir_version, and goes on with a later field.
bool StartsAsOnnx(std::string_view head) {
  return head.size() > 2 && head[0] == 0x08 && head[1] > 0 && head[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.contains(head[2]);
}

std::string_view Head(std::span<const std::byte> file) {
  return {reinterpret_cast<const char*>(file.data()), std::min(file.size(), kHeadBytes)};
}

std::string_view Identifier(std::string_view head) {
  return head.substr(std::min<size_t>(4, head.size()), 4);
}

bool IsMlir(std::string_view head) {
  if (head.starts_with("ML\xefR")) return true;
  return !head.contains('\0') && (head.contains("func.func") || head.contains("module {") ||
                                  head.contains("module attributes") || head.contains("\"builtin.module\""));
}

// What the file is and what to do about it, or nothing.
std::string_view Recognize(std::string_view head) {
  const std::string_view identifier = Identifier(head);
  if (identifier == "TOSA") return "";
  if (identifier == "TFL3") return "a TFLite model; convert it in Python with tosavk.convert";
  if (identifier == "ORTM")
    return "in ONNX Runtime's own .ort format; use the .onnx file that it was made from";
  if (identifier.starts_with("ET")) {
    return "an ExecuTorch .pte program; export the PyTorch module with tosavk.export instead";
  }
  if (StartsAsOnnx(head)) return "an ONNX model; convert it with tosavk convert";
  if (IsMlir(head)) {
    return "MLIR; convert it with model-converter --tosa-flatbuffer --input MODEL.mlir --output MODEL.tosa";
  }
  if (head.starts_with("PK\3\4")) {
    return "a zip archive, such as a PyTorch checkpoint; export the module with tosavk.export";
  }
  if (head.starts_with("\x93NUMPY")) return "a NumPy array; give it as an input";
  if (head.starts_with(kLfsStart)) return kLfsPointer;
  if (head.starts_with("\x1f\x8b")) return "a gzip file; unpack it";
  if (head.starts_with("GGUF"))
    return "a GGUF model; use an ONNX export of it, or its checkpoint with tosavk.llm";
  if (head.starts_with("\x03\x02\x23\x07")) return "SPIR-V";
  if (head.starts_with('{')) return "JSON text; only the binary form is read";
  return "";
}

}  // namespace

bool IsTosa(std::span<const std::byte> file) { return Identifier(Head(file)) == "TOSA"; }

bool IsOnnx(std::span<const std::byte> file) { return !IsTosa(file) && StartsAsOnnx(Head(file)); }

Result<> RefuseLfsPointer(const ByteSource& file) {
  if (file.Size() > kHeadBytes) return {};
  std::vector<std::byte> all(file.Size());
  TRY(file.ReadAt(0, all));
  if (!Head(all).starts_with(kLfsStart)) return {};
  return Fail(ErrorCode::kInvalidArgument, "it is only {}", kLfsPointer);
}

Result<> RefuseForeign(std::span<const std::byte> file) {
  const std::string_view format = Recognize(Head(file));
  if (format.empty()) return {};
  return Fail(ErrorCode::kInvalidArgument, "this is not a TOSA file but {}", format);
}

}  // namespace tosavk::tosa

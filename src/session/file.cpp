#include "tosavk/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/result.h"

namespace tosavk {
namespace {

using namespace std::string_view_literals;

std::unexpected<Error> FileError(const std::string& path, int code, const std::string& cause = "") {
  const std::string message =
      Format("cannot read {:?}: {}", path, cause.empty() ? std::generic_category().message(code) : cause);
  return std::unexpected(Error{ErrorCode::kExternal, message, kErrnoDomain, code});
}

// A ModelProto starts with its small ir_version, and goes on with a later field.
bool IsOnnx(std::string_view head) {
  return head.size() > 2 && head[0] == 0x08 && head[1] > 0 && head[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.contains(head[2]);
}

bool IsMlir(std::string_view head) {
  if (head.starts_with("ML\xefR")) return true;
  return !head.contains('\0') && (head.contains("func.func") || head.contains("module {") ||
                                  head.contains("module attributes") || head.contains("\"builtin.module\""));
}

// What the file is and what to do about it, or nothing.
std::string_view Recognize(std::string_view head) {
  const std::string_view identifier = head.substr(std::min<size_t>(4, head.size()), 4);
  if (identifier == "TOSA") return "";
  if (identifier == "TFL3") return "a TFLite model; convert it in Python with tosavk.convert";
  if (identifier.starts_with("ET")) {
    return "an ExecuTorch .pte program; export the PyTorch module with tosavk.export instead";
  }
  if (IsOnnx(head)) {
    return "an ONNX model; convert it to TOSA MLIR with torch-mlir, then with model-converter "
           "--tosa-flatbuffer";
  }
  if (IsMlir(head)) {
    return "MLIR; convert it with model-converter --tosa-flatbuffer --input MODEL.mlir --output MODEL.tosa";
  }
  if (head.starts_with("PK\3\4")) {
    return "a zip archive, such as a PyTorch checkpoint; export the module with tosavk.export";
  }
  if (head.starts_with("\x93NUMPY")) return "a NumPy array; give it as an input";
  if (head.starts_with("version https://git-lfs")) return "a Git LFS pointer; fetch it with git lfs pull";
  return "";
}

}  // namespace

Result<FileSource> FileSource::Open(const std::string& path) {
  if (path.contains('\0')) return FileError(path, EINVAL);
  // Before opening, because opening a pipe would block.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return FileError(path, errno);
  if (S_ISDIR(status.st_mode)) return FileError(path, EISDIR);
  if (!S_ISREG(status.st_mode)) return FileError(path, EINVAL, "it is not a regular file");
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (!file) return FileError(path, errno);
  FileSource source;
  source.file_.reset(file, std::fclose);
  source.path_ = path;
  source.size_ = static_cast<uint64_t>(status.st_size);
  return source;
}

Result<> FileSource::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(fileno(file_.get()), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0) return FileError(path_, errno);
    if (count == 0) return Fail(ErrorCode::kOutOfBounds, "{:?} ends before byte {}", path_, offset);
    offset += static_cast<uint64_t>(count);
    out = out.subspan(static_cast<size_t>(count));
  }
  return {};
}

Result<> RefuseOtherFormats(const ByteSource& file) {
  std::string head(std::min<uint64_t>(file.Size(), 4096), '\0');
  TRY(file.ReadAt(0, std::as_writable_bytes(std::span(head))));
  const std::string_view format = Recognize(head);
  if (format.empty()) return {};
  return Fail(ErrorCode::kInvalidArgument, "this is not a TOSA file but {}", format);
}

}  // namespace tosavk

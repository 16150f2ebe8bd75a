#include "cli/files.h"

#include <array>

#include "base/file_error.h"
#include "cli/npy.h"

namespace tosavk::cli {
namespace {

// A process runs one command.
std::vector<std::string> files_read;

std::vector<std::string> SourcesOf(const Model& model) {
  std::vector<std::string> sources = model.sources();
  sources.insert(sources.end(), files_read.begin(), files_read.end());
  return sources;
}

// The files whose names have `prefix`, a number of `digits` or more, and a rest that `fits`. Regular files
// only: a link is the user's own work.
void AddNumbered(const std::string& folder, std::string_view prefix, size_t digits, const auto& fits,
                 std::vector<std::string>& paths) {
  for (const os::Path& path : os::List(folder)) {
    const std::string name = path.filename().string();
    const size_t end = name.find_first_not_of("0123456789", prefix.size());
    if (name.starts_with(prefix) && end != std::string::npos && end >= prefix.size() + digits &&
        fits(std::string_view(name).substr(end)) && Is(os::Kind::kFile, os::LinkStatus(path)))
      paths.push_back(path.string());
  }
}

}  // namespace

Outcome<std::string> ReadFile(const std::string& path, uint64_t max_bytes) {
  const auto cannot_read = [&](std::string_view cause) {
    return WrongCall("cannot read {:?}: {}", path, cause);
  };
  // A terminal would wait for ever, and /dev/zero would fill the memory.
  const os::Kind kind = TRY(OrFileError("read", path, os::Status(path))).kind;
  if (kind == os::Kind::kDevice) return cannot_read("it is neither a regular file nor a pipe");
  if (kind == os::Kind::kFolder) return FileError("read", path, std::errc::is_a_directory);
  const os::File file = TRY(OrFileError("read", path, os::File::Open(path)));
  files_read.push_back(path);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const size_t count =
             TRY(OrFileError("read", path, file.Read(std::as_writable_bytes(std::span(block)))))) {
    contents.append(block.data(), count);
    if (contents.size() > max_bytes)
      return cannot_read(Format("it has over {} bytes, far more than the model takes", max_bytes));
  }
  return contents;
}

Outcome<> CheckFile(const Model& model, const std::string& path, FileKind kind) {
  TRY(CheckOutput(path, kind, SourcesOf(model)));
  return {};
}

Outcome<> WriteFiles(const Model& model, std::span<const OutputFile> files,
                     std::span<const std::string> stale) {
  std::vector<Output> outputs;
  for (const OutputFile& file : files)
    outputs.push_back({file.kind, {file.path, {std::as_bytes(std::span(file.contents))}}});
  TRY(WriteOutputs(outputs, stale, SourcesOf(model)));
  return {};
}

std::vector<std::string> EarlierOutputs(const std::string& folder) {
  std::vector<std::string> paths;
  // A copy that the user keeps, such as output_0.good.npy, has the mark too.
  AddNumbered(folder, "output_", 1, [](std::string_view rest) { return rest == ".npy"; }, paths);
  std::erase_if(paths, [](const std::string& path) {
    std::string head(1 << 10, ' ');
    if (const os::Expected<os::File> file = os::File::Open(path))
      (void)file->Read(std::as_writable_bytes(std::span(head)));
    return !IsOwnNpy(head);
  });
  return paths;
}

std::vector<std::string> EarlierDump(const std::string& folder) {
  const auto label_and = [](std::string_view extension) {
    return [=](std::string_view rest) { return rest.starts_with('_') && rest.ends_with(extension); };
  };
  std::vector<std::string> paths;
  AddNumbered(folder, "stage_", 2, label_and(".ir"), paths);
  AddNumbered(folder, "kernel_", 3, label_and(".comp"), paths);
  return paths;
}

}  // namespace tosavk::cli

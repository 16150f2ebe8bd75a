#include "cli/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "tosavk/file.h"

namespace tosavk::cli {
namespace {

namespace fs = std::filesystem;

volatile std::sig_atomic_t deferred_signal = 0;

// Holds back a signal until the files are in place or cleaned up.
class DeferSignal {
 public:
  explicit DeferSignal(int signal)
      : signal_(signal), previous_(std::signal(signal, [](int caught) { deferred_signal = caught; })) {}
  DeferSignal(const DeferSignal&) = delete;
  ~DeferSignal() {
    std::signal(signal_, previous_);
    if (deferred_signal == signal_) std::raise(signal_);
  }

 private:
  int signal_;
  void (*previous_)(int);
};

struct FileView {
  std::string path;
  std::vector<std::span<const std::byte>> pieces;
};

// Adds each file and folder that it makes to `made`.
std::error_code Stage(const FileView& file, const fs::path& temporary, std::vector<fs::path>& made) {
  std::error_code error;
  fs::path folder;
  for (const fs::path& part : temporary.parent_path()) {
    if (fs::create_directory(folder /= part, error)) made.push_back(folder);
    if (error)
      return error == std::errc::file_exists ? std::make_error_code(std::errc::not_a_directory) : error;
  }
  if (fs::is_directory(file.path, error)) return std::make_error_code(std::errc::is_a_directory);
  std::FILE* stream = std::fopen(temporary.c_str(), "wbx");
  if (!stream) return {errno, std::generic_category()};
  made.push_back(temporary);
  const bool written = std::ranges::all_of(file.pieces, [&](std::span<const std::byte> piece) {
    return std::fwrite(piece.data(), 1, piece.size(), stream) == piece.size();
  });
  if (std::fclose(stream) != 0 || !written) return {errno, std::generic_category()};
  return {};
}

Outcome<> WriteAll(const std::vector<FileView>& files) {
  const DeferSignal interrupt(SIGINT), terminate(SIGTERM);
  const auto temporary = [](const FileView& file) { return Format("{}.{}.part", file.path, getpid()); };
  std::vector<fs::path> made;
  const auto undo = [&](const FileView& file, std::error_code cause) {
    std::error_code ignored;
    for (auto path = made.rbegin(); path != made.rend(); ++path) fs::remove(*path, ignored);
    return WrongCall("cannot write {:?}: {}", file.path, cause.message());
  };
  for (const FileView& file : files) {
    if (const std::error_code error = Stage(file, temporary(file), made)) return undo(file, error);
  }
  for (const FileView& file : files) {
    std::error_code error;
    fs::rename(temporary(file), file.path, error);
    if (error) return undo(file, error);
  }
  return {};
}

}  // namespace

Outcome<std::string> ReadFile(const std::string& path) {
  const FileSource file = TRY(FileSource::Open(path));
  std::string contents(file.Size(), '\0');
  TRY(file.ReadAt(0, std::as_writable_bytes(std::span(contents))));
  return contents;
}

Outcome<> WriteFiles(const std::vector<OutputFile>& files) {
  std::vector<FileView> views;
  for (const OutputFile& file : files)
    views.push_back({file.path, {std::as_bytes(std::span(file.contents))}});
  return WriteAll(views);
}

Outcome<> WriteModel(const std::string& path, const std::vector<ModelFile>& files) {
  std::vector<FileView> views;
  for (const ModelFile& file : files) views.push_back({path + file.suffix, file.pieces});
  return WriteAll(views);
}

}  // namespace tosavk::cli

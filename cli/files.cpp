#include "cli/files.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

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

std::error_code LastError() { return {errno, std::generic_category()}; }

std::error_code WriteAndClose(const FileView& file, std::FILE* stream) {
  if (!stream) return LastError();
  const bool written = std::ranges::all_of(file.pieces, [&](std::span<const std::byte> piece) {
    return std::fwrite(piece.data(), 1, piece.size(), stream) == piece.size();
  });
  return std::fclose(stream) == 0 && written ? std::error_code() : LastError();
}

// Unlike `canonical`, this takes a link to a file that does not exist yet. The links must not form a cycle.
fs::path FollowLinks(fs::path path) {
  for (std::error_code error; fs::is_symlink(path, error);)
    path = path.parent_path() / fs::read_symlink(path);
  return path;
}

// Adds each file and folder that it makes to `made`.
std::error_code Stage(const FileView& file, const fs::path& temporary, std::vector<fs::path>& made) {
  std::error_code error;
  fs::path folder;
  for (const fs::path& part : temporary.parent_path()) {
    if (fs::create_directory(folder /= part, error)) made.push_back(folder);
    if (error)
      return error == std::errc::file_exists ? std::make_error_code(std::errc::not_a_directory) : error;
  }
  std::FILE* stream = std::fopen(temporary.c_str(), "wbx");
  if (stream) made.push_back(temporary);
  return WriteAndClose(file, stream);
}

std::unexpected<Failure> CannotWrite(const FileView& file, std::error_code cause) {
  return WrongCall("cannot write {:?}: {}", file.path, cause.message());
}

Outcome<> ReplaceAll(const std::vector<FileView>& files) {
  const DeferSignal interrupt(SIGINT), terminate(SIGTERM);
  const auto temporary = [](const FileView& file) { return Format("{}.{}.part", file.path, getpid()); };
  std::vector<fs::path> made;
  const auto undo = [&](const FileView& file, std::error_code cause) {
    std::error_code ignored;
    for (auto path = made.rbegin(); path != made.rend(); ++path) fs::remove(*path, ignored);
    return CannotWrite(file, cause);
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

Outcome<> WriteAll(const std::vector<FileView>& files) {
  std::vector<FileView> regular, streams;
  for (const FileView& file : files) {
    std::error_code error;
    const fs::file_status status = fs::status(file.path, error);
    if (!fs::status_known(status)) return CannotWrite(file, error);
    if (fs::is_directory(status)) return CannotWrite(file, std::make_error_code(std::errc::is_a_directory));
    if (fs::is_other(status)) {
      streams.push_back(file);
    } else {
      regular.push_back({FollowLinks(file.path), file.pieces});
    }
  }
  // First, since a pipe waits for its reader, and Ctrl-C must end that.
  for (const FileView& file : streams) {
    if (const std::error_code error = WriteAndClose(file, std::fopen(file.path.c_str(), "wb")))
      return CannotWrite(file, error);
  }
  return ReplaceAll(regular);
}

}  // namespace

Outcome<std::string> ReadFile(const std::string& path, uint64_t max_bytes) {
  const auto cannot_read = [&](std::string_view cause) {
    return WrongCall("cannot read {:?}: {}", path, cause);
  };
  // A terminal would wait for ever, and /dev/zero would fill the memory.
  if (std::error_code ignored; fs::is_character_file(path, ignored))
    return cannot_read("it is neither a regular file nor a pipe");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) return cannot_read(LastError().message());
  std::string contents;
  for (std::array<char, 1 << 16> block{}; !std::feof(file.get());) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get())) return cannot_read(LastError().message());
    if (contents.size() > max_bytes)
      return cannot_read(Format("it has over {} bytes, far more than the model takes", max_bytes));
  }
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

#include "cli/files.h"

#include <fnmatch.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "cli/npy.h"

namespace tosavk::cli {
namespace {

namespace fs = std::filesystem;

// A process runs one command.
std::vector<std::string> files_read;

std::vector<std::string> SourcesOf(const Model& model) {
  std::vector<std::string> sources = model.sources();
  sources.insert(sources.end(), files_read.begin(), files_read.end());
  return sources;
}

std::error_code LastError() { return {errno, std::generic_category()}; }

// Regular files only: a link is the user's own work.
std::vector<std::string> FilesLike(const std::string& folder, std::initializer_list<const char*> patterns) {
  std::vector<std::string> paths;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    const auto matches = [&](const char* pattern) {
      return fnmatch(pattern, entry.path().filename().c_str(), 0) == 0;
    };
    if (fs::is_regular_file(entry.symlink_status()) && std::ranges::any_of(patterns, matches))
      paths.push_back(entry.path());
  }
  return paths;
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
  files_read.push_back(path);
  std::string contents;
  for (std::array<char, 1 << 16> block{}; !std::feof(file.get());) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get())) return cannot_read(LastError().message());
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
  std::vector<std::string> paths = FilesLike(folder, {"output_[0-9]*.npy"});
  std::erase_if(paths, [](const std::string& path) {
    // A copy that the user keeps, such as output_0.good.npy, has the mark too.
    const std::string name = fs::path(path).stem();
    std::string head(1 << 10, ' ');
    std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
    return name.find_last_not_of("0123456789") != name.find('_') || !IsOwnNpy(head);
  });
  return paths;
}

std::vector<std::string> EarlierDump(const std::string& folder) {
  return FilesLike(folder, {"stage_[0-9][0-9]_*.ir", "kernel_[0-9][0-9][0-9]*_*.comp"});
}

}  // namespace tosavk::cli

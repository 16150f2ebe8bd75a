// How files reach the disk: whole and together, or not at all. `session/outputs.h` decides which may.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tosavk/error.h"

namespace tosavk {

struct NewFile {
  std::string path;
  std::vector<std::span<const std::byte>> pieces;  // In order. They may lie in a mapped file.
  // Less the umask. A file that is replaced keeps its own.
  std::filesystem::perms mode{0666};
};

// Gives the failure that writing to `path` would meet, as far as that shows beforehand.
Result<> CheckWritable(const std::string& path);

// Writes `files` in their order, making their folders, and then removes `stale`. If any of that fails, all is
// put back. A symbolic link is followed, and a pipe or a device is written to as it is. Any other file is
// replaced by a new one with its owner and permissions, so readers and other hard links keep the old bytes.
Result<> WriteFiles(std::span<const NewFile> files, std::span<const std::string> stale = {});

// Makes or replaces one private file, in a folder that exists. A reader sees the old bytes or the new ones.
Result<> WritePrivateFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace tosavk

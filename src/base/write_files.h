// How files reach the disk: whole and together, or not at all. `session/outputs.h` decides which may.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "tosavk/error.h"

namespace tosavk {

struct NewFile {
  std::string path;
  std::vector<std::span<const std::byte>> pieces;  // In order. They may lie in a mapped file.
  // Less the umask. A file that is replaced keeps its own.
  os::Mode mode = os::kSharedFile;
};

// Makes a folder and any above it that are missing, and tells `made` of each.
os::Expected<> MakeFolders(const os::Path& folder, os::Mode mode,
                           const std::function<void(const os::Path&)>& made);

// Gives the failure that writing to `path` would meet, as far as that shows beforehand.
Result<> CheckWritable(const std::string& path);

// Writes `files` in their order, making their folders, and then removes `stale`. If any of that fails, all is
// put back. A symbolic link is followed, and a pipe or a device is written to as it is. Any other file is
// replaced by a new one with its owner and permissions, so readers and other hard links keep the old bytes.
Result<> WriteFiles(std::span<const NewFile> files, std::span<const std::string> stale = {});

// Makes or replaces one private file, in a folder that exists. A reader sees the old bytes or the new ones.
Result<> WritePrivateFile(const os::Path& path, std::string_view contents);

}  // namespace tosavk

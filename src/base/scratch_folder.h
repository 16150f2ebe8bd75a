// Temporary files that no kill can leave behind for good.
#pragma once

#include <filesystem>

#include "base/descriptor.h"
#include "tosavk/error.h"

namespace tosavk {

// A hidden folder that only its user can enter, and that goes with this object. It holds a lock, which the
// system drops when the process dies: so `RemoveAbandoned` can tell it from the folder of a live writer.
class ScratchFolder {
 public:
  static Result<ScratchFolder> In(const std::filesystem::path& parent);
  static void RemoveAbandoned(const std::filesystem::path& parent);
  static bool HasItsName(const std::filesystem::path& path);

  ScratchFolder(ScratchFolder&&) = default;
  ~ScratchFolder() { Remove(); }

  const std::filesystem::path& path() const { return path_; }
  void Remove();

 private:
  ScratchFolder(std::filesystem::path path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace tosavk

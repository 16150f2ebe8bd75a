// Temporary files that no kill can leave behind for good.
#pragma once

#include "base/os/files.h"
#include "tosavk/error.h"

namespace tosavk {

// A hidden folder that only its user can enter, and that goes with this object. It holds a lock, which the
// system drops when the process dies: so `RemoveAbandoned` can tell it from the folder of a live writer.
class ScratchFolder {
 public:
  static Result<ScratchFolder> In(const os::Path& parent);
  static void RemoveAbandoned(const os::Path& parent);
  static bool HasItsName(const os::Path& path);

  ScratchFolder(ScratchFolder&&) = default;
  ~ScratchFolder() { Remove(); }

  const os::Path& path() const { return path_; }
  void Remove();

 private:
  ScratchFolder(os::Path path, os::File lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  os::Path path_;
  os::File lock_;
};

}  // namespace tosavk

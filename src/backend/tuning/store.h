// The tuned choices of one device and driver: one file of text beside the kernel cache. Threads and
// processes may share it.
#pragma once

#include "base/cache_folder.h"
#include "compiler/configure/choices.h"
#include "tosavk/backend.h"

namespace tosavk::backend {

class TuningStore {
 public:
  // With no folder it is empty, and cannot be written.
  TuningStore(const std::string& folder, const DeviceDescription& device, bool fusion);

  const std::filesystem::path& path() const { return file_.path(); }

  // Empty if the file is missing, damaged, or of another version.
  compiler::Choices Read() const;

  // Makes the folder, and says whether `Add` could write there.
  Result<> Prepare() const;
  // Keeps the choices for other workloads. A reader sees the old file or the new one.
  Result<> Add(const compiler::Choices& choices) const;

 private:
  CacheFile file_;
};

}  // namespace tosavk::backend

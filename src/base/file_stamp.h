// Tells whether a file is still as it was when it was opened.
#pragma once

#include <string>

#include "base/os/files.h"
#include "tosavk/file.h"

namespace tosavk {

struct FileStamp {
  // Fails if the open file has been written to. It may have been renamed, replaced or deleted.
  Result<> RequireSameBytes(const os::File& file) const;
  // Fails unless the path still leads to this file, with the same bytes.
  Result<> RequireInPlace() const;

  std::string path;
  os::FileStatus status;
};

struct FileSource::State {
  os::File file;
  FileStamp stamp;
};

inline const FileStamp& StampOf(const FileSource& file) { return file.state_->stamp; }

}  // namespace tosavk

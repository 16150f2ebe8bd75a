// Reading whole files, and writing several as one.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/failure.h"
#include "tosavk/model_file.h"

namespace tosavk::cli {

// A regular file or a pipe. Stops at more than `max_bytes`, since a pipe may never end.
Outcome<std::string> ReadFile(const std::string& path, uint64_t max_bytes);

struct OutputFile {
  std::string path, contents;
};

// Writes all of the files, making their folders, or leaves everything as it was. A link is followed, and a
// pipe or a device is written to as it is.
Outcome<> WriteFiles(const std::vector<OutputFile>& files);
Outcome<> WriteModel(const std::string& path, const std::vector<ModelFile>& files);

}  // namespace tosavk::cli

// Reading whole files, and writing several as one.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/failure.h"
#include "tosavk/model_file.h"

namespace tosavk::cli {

Outcome<std::string> ReadFile(const std::string& path);

struct OutputFile {
  std::string path, contents;
};

// Writes all of the files, making their folders, or leaves everything as it was.
Outcome<> WriteFiles(const std::vector<OutputFile>& files);
Outcome<> WriteModel(const std::string& path, const std::vector<ModelFile>& files);

}  // namespace tosavk::cli

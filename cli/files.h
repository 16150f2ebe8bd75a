// The files that a command reads and writes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/failure.h"
#include "session/outputs.h"
#include "tosavk/model_file.h"

namespace tosavk::cli {

// A regular file or a pipe. Stops at more than `max_bytes`, since a pipe may never end.
Outcome<std::string> ReadFile(const std::string& path, uint64_t max_bytes);

struct OutputFile {
  std::string path, contents;
  FileKind kind = FileKind::kText;
};

// These two are `CheckOutput` and `WriteOutputs`. The sources are the model's, and all that `ReadFile` has
// read.
Outcome<> CheckFile(const Model& model, const std::string& path, FileKind kind);
Outcome<> WriteFiles(const Model& model, std::span<const OutputFile> files,
                     std::span<const std::string> stale);

// What earlier runs of `--output` and of `--dump` wrote in a folder.
std::vector<std::string> EarlierOutputs(const std::string& folder);
std::vector<std::string> EarlierDump(const std::string& folder);

}  // namespace tosavk::cli

// The one way in which a command or a conversion writes its files, and what it will not write over.
#pragma once

#include <span>
#include <string>

#include "base/write_files.h"

namespace tosavk {

enum class FileKind : uint8_t { kText, kArray, kGraph, kWeights, kScales };

struct Output {
  FileKind kind;
  NewFile file;
};

// `sources` are the files that the outputs are made from. Gives kIncompatible if `path` is one of them, by
// any name or link, or if it holds anything but text or an earlier file of this kind. ONNX's external data
// has no mark to know it by, so nothing that is not known to be ours counts as replaceable.
Result<> CheckOutput(const std::string& path, FileKind kind, std::span<const std::string> sources);

// Checks each, and writes all or none. `stale` are earlier outputs that these leave out of date: those that
// exist and are no source are removed.
Result<> WriteOutputs(std::span<const Output> outputs, std::span<const std::string> stale,
                      std::span<const std::string> sources);

// `CheckOutput` for the files of a model, so that a conversion can fail before its work.
Result<> CheckModelOutput(const std::string& path, bool is_split, std::span<const std::string> sources);

}  // namespace tosavk

// From the bytes of a .tosa file, which may be hostile, to a graph.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tosa/graph.h"
#include "tosavk/bytes.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {

using SharedBytes = std::shared_ptr<const std::vector<std::byte>>;

// For asking before a file is copied.
Result<> CheckSize(uint64_t bytes, const ProgramLimits& limits);

// The whole file, unless it is too large.
Result<SharedBytes> ReadBytes(const ByteSource& file, const ProgramLimits& limits);

// The graph's constants point into `bytes`, which it keeps alive. Time and memory are linear in the size
// of the file. The graph must pass `Verify` before anything else looks at it.
Result<Graph> Read(SharedBytes bytes, const ProgramLimits& limits = {});

}  // namespace tosavk::tosa

// Parsing a large file without reading its weights. A parser must see bytes that hold still, which those of a
// mapped file do not, so it gets an outline: a copy with holes where the large constants lie.
#pragma once

#include "tosa/reader.h"
#include "tosa/weights.h"

namespace tosavk::tosa {

// The holes read as zeros, and take no memory. The file may be hostile.
Result<SharedBytes> ReadOutline(const ByteSource& file, const ProgramLimits& limits);

// For a valid graph that was read from `outline`. Its large constants become its last inputs, and are given
// as parts of `mapped`, which is the same file. The others are read from there.
Result<Weights> CompleteOutline(Graph& graph, std::span<const std::byte> outline,
                                std::span<const std::byte> mapped);

}  // namespace tosavk::tosa

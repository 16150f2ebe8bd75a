// Files that people take for TOSA.
#pragma once

#include <cstddef>
#include <span>

#include "tosavk/bytes.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

// How much of a file's start is looked at.
inline constexpr size_t kHeadBytes = 4096;

// Gives kInvalidArgument for a well-known format, and says what to do about it.
Result<> RefuseForeign(std::span<const std::byte> file);

// For a file of weights, in whose place a clone without Git LFS has a few lines of text.
Result<> RefuseLfsPointer(const ByteSource& file);

bool IsTosa(std::span<const std::byte> file);
bool IsOnnx(std::span<const std::byte> file);

}  // namespace tosavk::tosa

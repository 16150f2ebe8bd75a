// A layout is what follows from a kernel's config: its workgroups, shared memory and registers. Choosing
// candidates, estimating their times and declaring the kernel all use these same figures. This folder has a
// file for each family of kernels, and this one has the constants that they share.
#pragma once

#include <cstdint>

namespace tosavk::compiler {

// Matrix units truncate as they add, so the error of a sum grows with its length, while TOSA's bound for
// fp32 results grows with the root. A sum that is taken as p partial sums can therefore be p * p times this
// long.
inline constexpr int64_t kLongestPlainSum = 1024;

// The registers that an invocation needs for its indices...
inline constexpr double kIndexRegisters = 24;
// ...and for each word that it prefetches, with the word's address.
inline constexpr double kRegistersPerPrefetchedWord = 1.5;

}  // namespace tosavk::compiler

// The few programs that the tests of the backend run.
#pragma once

#include <vector>

#include "tosa/builder.h"
#include "tosavk/accelerator.h"

namespace tosavk::test {

using File = std::vector<std::byte>;
using Ints = std::vector<int32_t>;

File FileOf(const tosa::Graph& graph);
// Under the widest target.
ArtifactRef Artifact(const ByteSource& payload, uint64_t resident_bytes = UINT64_MAX);

// All take and give int32.
File SubtractFile(int64_t count);  // a - b
File TwoStageFile();               // Of [2, 4]: each element less the sum of all.
File CountdownFile();              // Adds n, n - 1, ..., 1 in a loop, which never ends for n < 0.
File TotalFile();                  // Adds its input to a variable that starts at 100, and gives that.

}  // namespace tosavk::test

// A backend with one context and one queue, and the few programs that these tests run.
#pragma once

#include <vector>

#include "backend/open.h"
#include "tests/vulkan/support/harness.h"
#include "tosa/builder.h"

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

Ints Sequence(size_t count, int32_t first, int32_t step);

struct Rig {
  explicit Rig(const BackendOptions& options = TestOptions(), const vulkan::Seams& seams = {});
  explicit Rig(std::unique_ptr<Backend> opened);
  // Another context on the same backend.
  Rig Sibling() const;

  Backend* operator->() const { return backend.get(); }

  Buffer Allocate(uint64_t bytes, BufferUsage usage = kAnyUsage) const;
  Buffer Filled(const Ints& values) const;
  void Write(Buffer buffer, const Ints& values, uint64_t offset = 0) const;
  Ints Read(Buffer buffer, size_t count, uint64_t offset = 0) const;
  Program Load(const File& file) const;

  // Each buffer from its start, in slot order.
  std::vector<BindingRef> Bind(Program program, const std::vector<Buffer>& buffers) const;
  SubmitResult Submit(Program program, const std::vector<Buffer>& buffers, Timeout timeout = {}) const;
  // Opens its gate, waits, and destroys the event.
  EventState Finish(Event event) const;
  // With buffers of its own. Gives the first output.
  Ints Run(Program program, const std::vector<Ints>& inputs) const;

  std::shared_ptr<Backend> backend;
  MemoryDomain domain = MemoryDomain::kHost;
  Context context{};
  Queue queue{};
};

inline constexpr EventState kComplete{EventStatus::kComplete}, kPending{EventStatus::kPending};

// Those that the device has.
std::vector<MemoryDomain> Domains(Capabilities capabilities);

}  // namespace tosavk::test

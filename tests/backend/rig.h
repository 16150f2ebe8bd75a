// A backend with one context and one queue.
#pragma once

#include <vector>

#include "backend/open.h"
#include "tests/backend/programs.h"
#include "tests/vulkan/support/harness.h"

namespace tosavk::test {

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

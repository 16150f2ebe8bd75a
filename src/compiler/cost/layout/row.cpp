#include "compiler/cost/layout/row.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/cost/layout/constants.h"

namespace tosavk::compiler {

int64_t HeldVectors(int64_t width, const DeviceCaps& caps) {
  constexpr int64_t kElements = 32, kFewest = 4, kMost = 8;
  const int64_t room = (caps.max_registers - static_cast<int64_t>(kIndexRegisters)) / width;
  return caps.small_kernels ? 1 : std::clamp(kElements / width, std::clamp<int64_t>(room, 1, kFewest), kMost);
}

RowLayout LayOut(const FixedDomain& domain, const RowConfig& config, const DeviceCaps& caps) {
  RowLayout layout{
      .across = domain.inner > 1, .width = config.width, .threads_per_row = config.threads_per_row};
  layout.lines = domain.outer * (layout.across ? domain.inner / config.width : 1);
  layout.vectors = domain.length / (layout.across ? 1 : config.width);
  layout.iterations = CeilDiv(layout.vectors, config.threads_per_row * HeldVectors(config.width, caps));
  layout.steps = CeilDiv(layout.vectors, config.threads_per_row * layout.iterations);
  layout.workgroups = CeilDiv(layout.lines, config.invocations / config.threads_per_row);
  return layout;
}

}  // namespace tosavk::compiler

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {

Result<Program> StageSlots(Program program, const DeviceCaps& caps, const Options& options) {
  if (caps.addresses) return program;
  // The arena and the constants take a descriptor each. With the rest given to fixed slots, no
  // kernel can run out, however much fuses into it.
  const CellId direct = caps.max_storage_buffers - 2;
  const std::vector<Cell> cells = program.cells;
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t) {
    if (node.cell == kNoCell || node.cell < direct) return b.Add(std::move(node));
    const Cell::Role role = cells[node.cell].role;
    if (role == Cell::Role::kInput) return b.Copy(b.Add(std::move(node)), /*alone=*/true);
    if (role == Cell::Role::kOutput) return b.Store(node.cell, b.Copy(node.operands[0]), /*alone=*/true);
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler

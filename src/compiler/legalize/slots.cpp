#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {

Result<Program> CopySlots(Program program, const PassContext& context) {
  if (context.caps.addresses) return program;
  // The arena and the constants take a descriptor each, as long as each fits in one buffer. With the rest
  // given to fixed slots, no kernel can then run out, however much fuses into it.
  const CellId direct = context.caps.max_storage_buffers - 2;
  const std::vector<Cell> cells = program.cells;
  return Rewriter::Run(std::move(program), context.limits, [&](Builder& b, Node node) {
    const CellId cell = node.cell();
    if (cell == kNoCell || cell < direct) return b.Add(std::move(node));
    if (cells[cell].role == Cell::Role::kInput) return b.Copy(b.Add(std::move(node)), /*alone=*/true);
    if (cells[cell].role == Cell::Role::kOutput)
      return b.Store(cell, b.Copy(node.operands[0]), /*alone=*/true);
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler

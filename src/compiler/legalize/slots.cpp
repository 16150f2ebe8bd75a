#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

namespace {

// The arena, the constants and the status word take a descriptor each, as long as each fits in one buffer.
// With the rest given to the first cells, no kernel can then run out, however much fuses into it.
CellId DirectCells(const Program& program, const DeviceCaps& caps) {
  return caps.max_storage_buffers - (program.status == kNoCell ? 2 : 3);
}

}  // namespace

bool ReachesVariable(const Program& program, const DeviceCaps& caps, CellId cell) {
  return caps.addresses || caps.max_storage_buffers >= kMaxArguments || cell < DirectCells(program, caps);
}

Result<Program> CopySlots(Program program, const PassContext& context) {
  if (context.caps.addresses) return program;
  const CellId direct = DirectCells(program, context.caps);
  const std::vector<Cell> cells = program.cells;
  return Rewriter::Run(std::move(program), context.limits, [&](Builder& b, Node node) {
    const CellId cell = node.cell();
    if (cell == kNoCell || cell < direct) return b.Add(std::move(node));
    if (cells[cell].role == Cell::Role::kInput) return b.Copy(b.Add(std::move(node)), /*alone=*/true);
    // A variable's loads are copies already.
    const bool writes_variable = cells[cell].role == Cell::Role::kVariable && node.Is<ir::Store>() &&
                                 node.phase == Phase::kRun &&
                                 !ReachesVariable(b.program(), context.caps, cell);
    if (cells[cell].role == Cell::Role::kOutput || writes_variable)
      return b.Store(cell, b.Copy(node.operands[0]), /*alone=*/true);
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler

// Lowering copies a variable when it is read, again for a SCATTER, and back when it is written. Here a
// SCATTER whose base is what the variable holds, and whose result it is going to hold, writes the variable
// itself. A value that is read after the variable's last write needs no copy either. Any other read keeps
// its copy, so an old value that is still in use stays as it was.
#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

// The load behind a snapshot, as Builder::Load makes them.
const Node* SnapshotOf(const Program& program, const Node& node) {
  const Node* source = node.Is<ir::Copy>() ? &program[node.operands[0]] : nullptr;
  return source && source->Is<ir::Load>() ? source : nullptr;
}

struct Updates {
  std::vector<CellId> cells;        // For each node: the variable, if it is such a scatter or its store.
  std::vector<NodeId> last_writes;  // For each cell. Reset writes every variable, so each has one.
};

Updates FindUpdates(const Program& program) {
  Updates updates{std::vector(program.nodes.size(), kNoCell), std::vector<NodeId>(program.cells.size())};
  std::vector<NodeId> last_reads(program.cells.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    const CellId cell = node.cell();
    if (node.Is<ir::Load>()) last_reads[cell] = id;
    if (!node.Is<ir::Store>()) continue;

    std::vector<NodeId> chain;  // From the last scatter to the first.
    NodeId base = node.operands[0];
    for (; program[base].Is<ir::Scatter>() && program[base].gate == node.gate;
         base = program[base].operands[0])
      chain.push_back(base);
    const Node* load = SnapshotOf(program, program[base]);
    // The write moves up to the scatters, so it must pass no other access.
    const bool is_update = !chain.empty() && load && load->cell() == cell && load->gate == node.gate &&
                           updates.last_writes[cell] < base && last_reads[cell] < chain.back();
    updates.last_writes[cell] = is_update ? chain.front() : id;
    if (!is_update) continue;
    for (const NodeId scatter : chain) updates.cells[scatter] = cell;
    updates.cells[id] = cell;
  }
  return updates;
}

}  // namespace

Result<Program> UpdateInPlace(Program program, const PassContext& context) {
  std::vector<bool> suits;
  for (const Cell& cell : program.cells) {
    suits.push_back(cell.role == Cell::Role::kVariable &&
                    ReachesVariable(program, context.caps, static_cast<CellId>(suits.size())));
  }
  if (!std::ranges::contains(suits, true)) return program;
  const Updates updates = FindUpdates(program);
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    const NodeId id = b.old_id();
    if (const Node* load = SnapshotOf(b.program(), node);
        load && suits[load->cell()] && updates.last_writes[load->cell()] < id)
      return node.operands[0];
    const CellId cell = updates.cells[id];
    if (cell == kNoCell || !suits[cell]) return b.Add(std::move(node));
    if (node.Is<ir::Store>()) return node.operands[0];

    const Node load{ir::Load{cell}, node.type, node.count};
    node.operands[0] = b.Add(load);
    std::get<ir::Scatter>(node.op).cell = cell;
    b.Add(std::move(node));
    return updates.last_writes[cell] == id ? b.Add(load) : b.Load(cell);
  });
}

}  // namespace tosavk::compiler

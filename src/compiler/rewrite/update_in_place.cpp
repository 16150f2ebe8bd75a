// Lowering copies a variable when it is read, again for a SCATTER, and back when it is written. Here a
// SCATTER whose base is what the variable holds, and whose result it is going to hold, writes the variable
// itself. A value that is read after the variable's last write needs no copy either. Any other read keeps
// its copy, so an old value that is still in use stays as it was. A GATHER of it copies only its own rows.
//
// The same goes for a loop's own variables. There the rows are stored by the kernel that computes them, so no
// iteration handles the whole variable.
#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

struct Updates {
  // For each node: the variable, if it is such a scatter or its store.
  std::vector<MutableBufferId> variables;
  std::vector<NodeId> last_writes;  // For each mutable buffer. Reset writes every variable, so each has one.
};

Updates FindUpdates(const Program& program) {
  Updates updates{std::vector(program.nodes.size(), kNoBuffer),
                  std::vector<NodeId>(program.mutable_buffers.size())};
  std::vector<NodeId> last_reads(program.mutable_buffers.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    const MutableBufferId buffer = node.buffer();
    if (node.Is<ir::Load>()) last_reads[buffer] = id;
    if (!node.Is<ir::Store>()) continue;

    std::vector<NodeId> chain;  // From the last scatter to the first.
    NodeId base = node.operands[0];
    for (; program[base].Is<ir::Scatter>() && program[base].predicate == node.predicate;
         base = program[base].operands[0])
      chain.push_back(base);
    const Node* load = SnapshotOf(program, program[base]);
    // The write moves up to the scatters, so it must pass no other access, nor the test of a loop's
    // condition.
    const bool is_update =
        !chain.empty() && load && load->buffer() == buffer && load->predicate == node.predicate &&
        updates.last_writes[buffer] < base && last_reads[buffer] < chain.back() &&
        (node.predicate == kNoBuffer || updates.last_writes[node.predicate] < chain.back());
    updates.last_writes[buffer] = is_update ? chain.front() : id;
    if (!is_update) continue;
    for (const NodeId scatter : chain) updates.variables[scatter] = buffer;
    updates.variables[id] = buffer;
  }
  return updates;
}

}  // namespace

Result<Program> UpdateInPlace(Program program, const PassContext& context) {
  std::vector<bool> suits;
  for (const MutableBuffer& buffer : program.mutable_buffers) {
    suits.push_back(buffer.role == MutableBuffer::Role::kLocal ||
                    (buffer.role == MutableBuffer::Role::kVariable &&
                     ReachesVariable(program, context.caps, static_cast<MutableBufferId>(suits.size()))));
  }
  if (!std::ranges::contains(suits, true)) return program;
  const Updates updates = FindUpdates(program);
  std::vector<bool> has_row_stores(program.mutable_buffers.size()), is_updated(has_row_stores);
  for (const MutableBufferId buffer : updates.variables) {
    if (buffer == kNoBuffer) continue;
    is_updated[buffer] = suits[buffer];
    has_row_stores[buffer] = program.mutable_buffers[buffer].role == MutableBuffer::Role::kLocal;
  }
  // Where each was last written, in the new program.
  std::vector<NodeId> written(program.mutable_buffers.size());
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    const NodeId id = b.old_id();
    if (const Node* load = SnapshotOf(b.program(), node);
        load && suits[load->buffer()] && updates.last_writes[load->buffer()] < id)
      return node.operands[0];
    if (const Node* load = node.Is<ir::Gather>() ? SnapshotOf(b.program(), b[node.operands[0]]) : nullptr;
        load && is_updated[load->buffer()] && written[load->buffer()] < node.operands[0] &&
        (has_row_stores[load->buffer()] || load->predicate == node.predicate)) {
      node.operands[0] = b.Add(*load);
      return b.Copy(b.Add(std::move(node)), /*alone=*/true);
    }
    const MutableBufferId buffer = updates.variables[id];
    if (const MutableBufferId stored = node.buffer(); buffer == kNoBuffer && node.Is<ir::Store>())
      return written[stored] = b.Add(std::move(node));
    if (buffer == kNoBuffer || !suits[buffer]) return b.Add(std::move(node));
    if (node.Is<ir::Store>()) return node.operands[0];

    const Node load{ir::Load{buffer}, node.type, node.count};
    if (has_row_stores[buffer]) {
      const NodeId indices = node.operands[1], rows = node.operands[2];
      written[buffer] = b.Add(
          {ir::Store{buffer, node.As<ir::Scatter>().domain}, node.type, b[rows].count, {rows, indices}});
    } else {
      node.operands[0] = b.Add(load);
      std::get<ir::Scatter>(node.op).buffer = buffer;
      written[buffer] = b.Add(std::move(node));
    }
    return updates.last_writes[buffer] == id ? b.Add(load) : b.Load(buffer);
  });
}

}  // namespace tosavk::compiler

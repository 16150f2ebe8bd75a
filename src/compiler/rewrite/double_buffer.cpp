// A loop copies each value that it carries at the start of an iteration, so that storing the next cannot
// change it. In a counted loop the value gets a second buffer instead: an iteration reads one and stores the
// other, and the two change places for the next. Both start with the initial value, and the last iteration
// stores the first, so nothing around the loop depends on whether the count is odd.
#include <map>
#include <set>

#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

// What a counted loop loads and then stores whole, with the id of that loop.
std::map<MutableBufferId, NodeId> FindCarried(const Program& program) {
  std::map<MutableBufferId, NodeId> carried;
  std::optional<NodeId> loop;  // A counted loop contains no other.
  std::set<MutableBufferId> loaded;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    if (node.Is<ir::Loop, ir::EndLoop>()) {
      loop = node.Is<ir::Loop>() && node.As<ir::Loop>().count ? std::optional(id) : std::nullopt;
      loaded.clear();
    }
    if (!loop || node.buffer() == kNoBuffer ||
        program.mutable_buffers[node.buffer()].role != MutableBuffer::Role::kLocal)
      continue;
    if (node.Is<ir::Load>()) loaded.insert(node.buffer());
    if (node.Is<ir::Store>() && !node.As<ir::Store>().rows && loaded.contains(node.buffer()))
      carried[node.buffer()] = *loop;
  }
  return carried;
}

}  // namespace

Result<Program> DoubleBuffer(Program program, const PassContext& context) {
  const std::map<MutableBufferId, NodeId> carried = FindCarried(program);
  if (carried.empty()) return program;
  std::map<MutableBufferId, MutableBufferId> previous;
  for (const auto& [buffer, loop] : carried) {
    previous[buffer] = static_cast<MutableBufferId>(program.mutable_buffers.size());
    program.mutable_buffers.push_back(MutableBuffer(program.mutable_buffers[buffer]));
    std::get<ir::Loop>(program.nodes[loop].op).swaps.emplace_back(buffer, previous[buffer]);
  }
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    // After UpdateInPlace, only the load inside the loop is still copied.
    if (const Node* load = SnapshotOf(b.program(), node); load && carried.contains(load->buffer()))
      return b.Add({ir::Load{previous.at(load->buffer())}, node.type, node.count});
    const MutableBufferId buffer = node.buffer();
    if (node.Is<ir::Store>() && carried.contains(buffer) && b.old_id() < carried.at(buffer))
      b.Store(previous.at(buffer), node.operands[0]);
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler

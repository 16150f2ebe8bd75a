#include "compiler/weights/sharing.h"

#include <set>

#include "base/parallel.h"
#include "compiler/ir/key.h"

namespace tosavk::compiler {
namespace {

// A smaller one takes less than the bookkeeping of a buffer of its own.
constexpr uint64_t kLeastSharedBytes = 256;

// The digest of each constant's bytes. One whose file cannot be read has none, and its upload will report
// that.
std::vector<std::optional<Digest>> DigestsOfConstants(const Program& program, ConstantCache* cache) {
  std::vector<NodeId> constants;
  uint64_t bytes = 0;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (!program[id].Is<ir::Constant>()) continue;
    constants.push_back(id);
    bytes += program[id].Bytes().Pin();
  }
  std::vector<std::optional<Digest>> digests(program.nodes.size());
  const auto digest = [&](size_t i) {
    const std::span<const std::byte> data = program[constants[i]].As<ir::Constant>().data;
    digests[constants[i]] = cache ? cache->GetDigest(data) : DigestOfConstant(data);
  };
  InParallel(constants.size(), digest, 1 + bytes / kBytesPerThread);
  return digests;
}

// None for what a sum goes into, since its bits depend on the config of its kernel.
std::vector<std::optional<Digest>> KeysOf(const Program& program, ConstantCache* cache) {
  const std::vector<std::optional<Digest>> contents = DigestsOfConstants(program, cache);
  std::vector<std::optional<Digest>> keys(program.nodes.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    if (!node.IsStatic() || node.reduction() || node.product() || node.Is<ir::Stack>() ||
        !std::ranges::all_of(node.operands, [&](NodeId operand) { return keys[operand].has_value(); }))
      continue;
    if (node.Is<ir::Copy>() && !node.rounded) {
      keys[id] = keys[node.operands[0]];
      continue;
    }
    Key key;
    if (node.Is<ir::Constant>()) {
      if (!contents[id]) continue;
      key.Add(node.op.index(), node.type, node.count, (*contents[id])[0], (*contents[id])[1]);
    } else {
      key.AddWork(node);
    }
    for (const NodeId operand : node.operands) key.Add((*keys[operand])[0], (*keys[operand])[1]);
    keys[id] = DigestOf(key.bytes);
  }
  return keys;
}

}  // namespace

SharedWeights ShareWeights(const Program& program, const WeightLookup& holds, ConstantCache* cache,
                           std::vector<Group>& groups) {
  const size_t count = program.nodes.size();
  std::vector<bool> needed(count), read_at_load(count), has_sibling(count);
  for (const Group& group : groups) {
    for (const NodeId id : group.inputs) (program[group.first].IsStatic() ? read_at_load : needed)[id] = true;
    // Its group could not be dropped, and would write what other programs are reading.
    for (const NodeId id : group.outputs) has_sibling[id] = group.outputs.size() > 1;
  }

  const std::vector<std::optional<Digest>> keys = KeysOf(program, cache);
  SharedWeights shared;
  std::set<Digest> seen;
  std::vector<bool> is_given(count);
  for (NodeId id = 0; id < count; ++id) {
    if (!needed[id] || !keys[id] || has_sibling[id] || program[id].Bytes() < kLeastSharedBytes) continue;
    const bool held = holds(*keys[id]), repeats = !seen.insert(*keys[id]).second;
    // Nothing would order its readers behind the making of its twin.
    if (!held && repeats && read_at_load[id]) continue;
    shared[id] = {*keys[id], held};
    is_given[id] = held || repeats;
  }

  std::vector<Group> kept;
  for (Group& group : std::views::reverse(groups)) {
    const auto is_wanted = [&](NodeId id) { return needed[id] && !is_given[id]; };
    if (program[group.first].IsStatic() && std::ranges::none_of(group.outputs, is_wanted)) continue;
    for (const NodeId id : group.inputs) needed[id] = true;
    kept.push_back(std::move(group));
  }
  groups.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  return shared;
}

}  // namespace tosavk::compiler

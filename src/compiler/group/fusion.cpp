// Two sweeps. The first takes the nodes in order, and adds each to a group that computes one of its
// operands, if that group is still open. A group closes once anything outside reads from it, and runs
// where its last member stood, so no cycle can form. The second dissolves a pointwise group into its
// only reader. If that group has checks, they stay behind and compute the value for themselves, so that the
// reader need not wait for them.
//
// Fusion that leaves each element with the invocation that had it only saves a trip through memory. Any
// other may repeat work or spread it over fewer workgroups, so the cost model is asked.
#include "compiler/group/fusion.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/failure.h"
#include "compiler/group/inlining.h"
#include "compiler/group/join_checks.h"
#include "compiler/group/join_formulas.h"
#include "compiler/group/matvec.h"

namespace tosavk::compiler {
namespace {

using Family = Group::Family;
using GroupId = uint32_t;
constexpr GroupId kNone = UINT32_MAX;

// Keeps a kernel's source, its registers and the driver's compile time in bounds.
constexpr int64_t kMaxSize = 96;
// A pointwise kernel spells each node out only once, and a cut in a long formula stores all that is live.
constexpr int64_t kMaxPointwiseSize = 256;
constexpr int64_t kInstructionsPerSize = 8;

// A serial reduction's loop would multiply the iterations of a row kernel's own loops, and so the time of one
// workgroup. This is just enough to add up the splits of a product.
constexpr int64_t kLongestSerialInRow = 32;

// One workgroup does this many elements in less time than a dispatch takes.
constexpr int64_t kFewElements = 4096;

// Work in a product's loads is what the model knows least, so it must seem to cost no more than this share
// of its own kernel.
constexpr double kSureShare = 0.7;

int64_t SizeOf(const Node& node) {
  if (node.Is<ir::SerialReduce>())
    return std::min(node.reduction()->domain.length.Pin(), kLongestSerialInRow);
  if (node.Is<ir::Concat>()) return std::ssize(node.operands);
  return 1 + (node.Is<ir::Map>() ? Info(node.As<ir::Map>().op).instructions / kInstructionsPerSize : 0);
}

bool Multiplies(Family family) { return family == Family::kProduct || family == Family::kAttention; }

bool SerialReduceFits(int64_t length, Family host) {
  if (Multiplies(host)) return length <= kLongestUnrolledSerial;
  return host != Family::kRow || length <= kLongestSerialInRow;
}

Family FamilyOf(const Node& node) {
  if (node.Is<ir::Reduce>()) return Family::kRow;
  if (node.Is<Contraction>()) return Family::kProduct;
  if (node.Is<ir::Attend>()) return Family::kAttention;
  if (node.Is<ir::Scatter>()) return Family::kScatter;
  if (node.Is<ir::Stack>()) return Family::kStack;
  return node.Is<ir::Loop, ir::EndLoop>() ? Family::kMarker : Family::kPointwise;
}

// For each node, whether a reduction takes it, or what it alone becomes, before it is made narrower.
std::vector<bool> FeedsReduction(const Program& program) {
  std::vector<uint32_t> readers(program.nodes.size());
  for (const Node& node : program.nodes) {
    for (const NodeId operand : node.operands) ++readers[operand];
  }
  std::vector<bool> feeds(program.nodes.size());
  for (size_t id = feeds.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    for (const NodeId operand : node.operands) {
      const bool passes_on = node.Is<ir::Map, View>() && feeds[id] && readers[operand] == 1 &&
                             StorageBits(program[operand].type) <= StorageBits(node.type);
      if (node.Is<ir::Reduce>() || passes_on) feeds[operand] = true;
    }
  }
  return feeds;
}

// A group while it grows. Its members are the nodes that are not inline.
struct Draft {
  Family family = Family::kPointwise;
  Domain domain;
  NodeId first = 0;
  std::vector<NodeId> members;
  std::set<NodeId> inputs;
  uint32_t region = 0, depth = 0;
  int64_t size = 0, longest_serial = 0;
  bool open = true;
  bool has_matvec = false;
  bool only_checks = false;  // Its value has been dissolved into the reader.

  bool IsFormula() const { return family == Family::kPointwise && longest_serial == 0; }
};

class Fuser {
 public:
  Fuser(const Program& program, const FusionContext& context)
      : program_(program),
        context_(context),
        is_inline_(ChooseInline(program, context.fusion, context.max_tensors)),
        feeds_reduction_(FeedsReduction(program)),
        reads_(program.nodes.size()),
        readers_(program.nodes.size()),
        owner_(program.nodes.size(), kNone),
        row_reader_(program.nodes.size(), kNone),
        last_store_(program.mutable_buffers.size(), kNone) {}

  Result<std::vector<Group>> Run() && {
    std::vector<NodeId> placed;
    for (NodeId id = 0; id < program_.nodes.size(); ++id) {
      if (is_inline_[id] || program_[id].IsLeaf()) continue;
      placed.push_back(id);
      reads_[id] = ReadsOf(program_, is_inline_, id);
      for (const Read& read : reads_[id]) readers_[read.value].push_back(id);
    }
    for (const NodeId id : placed) Place(id);

    std::vector<GroupId> order(drafts_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](GroupId g) { return drafts_[g].members.empty(); });
    std::ranges::sort(order, {}, [&](GroupId g) { return drafts_[g].members.back(); });
    std::vector<Group> groups;
    uint64_t effort = 0;
    for (const GroupId g : order) {
      if (context_.fusion && Dissolve(g)) continue;
      effort += groups.emplace_back(Finish(drafts_[g])).nodes.size();
      TRY(CheckEffort(effort, context_.limits));
    }
    return groups;
  }

 private:
  Size FullCount(const Draft& draft) const {
    return draft.family == Family::kRow ? draft.domain.Count() : program_[draft.first].count;
  }

  bool SameScope(const Draft& draft, NodeId id, uint32_t region) const {
    const Node &first = program_[draft.first], &node = program_[id];
    return first.phase == node.phase && first.predicate == node.predicate &&
           (draft.region == region || node.IsStatic());
  }

  // Whether the value is in registers of the very invocation that needs it.
  bool Reaches(const Draft& draft, const Read& read) const {
    if (!read.aligned) return false;
    if (!read.view) return true;
    if (draft.family == Family::kProduct) {
      return Divides(2, program_[draft.first].As<Contraction>().n) &&
             Same(program_[read.value].count, FullCount(draft)) &&
             TakesOneOfEachPair(*read.view, FullCount(draft));
    }
    const auto [outer, length, inner] = draft.domain;
    return draft.family == Family::kRow && Same(program_[read.value].count, outer * inner) &&
           *read.view == View::Broadcast({outer, 1, inner}, {outer, length, inner}).Canonical();
  }

  // Members are in order. Nodes that are not placed yet count as readers outside.
  std::vector<NodeId> OutputsOf(const Draft& draft) const {
    const auto outside = [&](NodeId id) { return !std::ranges::binary_search(draft.members, id); };
    std::vector<NodeId> outputs;
    for (const NodeId member : draft.members) {
      // The last reader is the likeliest to be outside.
      if (program_[member].WritesBuffer() ||
          (!draft.only_checks && std::any_of(readers_[member].rbegin(), readers_[member].rend(), outside)))
        outputs.push_back(member);
    }
    return outputs;
  }

  Group Finish(const Draft& draft) const {
    std::vector<NodeId> pending = draft.members;
    std::set<NodeId> nodes(pending.begin(), pending.end());
    while (!pending.empty()) {
      const Node& node = program_[pending.back()];
      pending.pop_back();
      for (const NodeId operand : node.operands) {
        if (is_inline_[operand] && nodes.insert(operand).second) pending.push_back(operand);
      }
    }
    return {.family = draft.family,
            .domain = draft.domain,
            .first = draft.first,
            .nodes = {nodes.begin(), nodes.end()},
            .inputs = {draft.inputs.begin(), draft.inputs.end()},
            .outputs = OutputsOf(draft)};
  }

  bool Fits(const Draft& draft) const {
    return draft.size <= (draft.IsFormula() ? kMaxPointwiseSize : kMaxSize) &&
           SerialReduceFits(draft.longest_serial, draft.family) &&
           draft.inputs.size() + OutputsOf(draft).size() <= context_.max_tensors;
  }

  bool IsFaster(const Draft& fused, const Draft& guest, const Draft& host) const {
    const auto cycles = [&](const Draft& draft) { return context_.Cycles(program_, Finish(draft)); };
    return cycles(fused) <= cycles(host) + cycles(guest) * (Multiplies(host.family) ? kSureShare : 1);
  }

  // Makes `id`, which is later than all its members, one of them.
  void Grow(Draft& draft, NodeId id) const {
    const Node& node = program_[id];
    if (node.Is<ir::Reduce>()) {
      draft.family = Family::kRow;
      draft.domain = node.reduction()->domain;
      draft.has_matvec |= IsMatVec(program_, node);
    }
    for (const Read& read : reads_[id]) {
      if (!std::ranges::binary_search(draft.members, read.value)) draft.inputs.insert(read.value);
    }
    draft.members.push_back(id);
    draft.size += SizeOf(node);
    if (node.Is<ir::SerialReduce>())
      draft.longest_serial = std::max(draft.longest_serial, node.reduction()->domain.length.Pin());
  }

  Draft Empty(NodeId first) const {
    return {.family = FamilyOf(program_[first]), .first = first, .region = region_};
  }

  bool MayJoin(GroupId g, NodeId id) const {
    const Draft& draft = drafts_[g];
    const Node& node = program_[id];
    if (!draft.open || !SameScope(draft, id, region_)) return false;
    if (node.Is<ir::Reduce>()) {
      const bool fits = draft.family == Family::kRow
                            ? draft.domain == node.reduction()->domain
                            : draft.family == Family::kPointwise &&
                                  Same(FullCount(draft), program_[node.operands[0]].count);
      if (!fits) return false;
    }
    return std::ranges::all_of(reads_[id], [&](const Read& read) {
      if (owner_[read.value] != g) return true;
      // A product's kernel ends before the reduction in any case, so it had better store the narrow side.
      const DType type = program_[read.value].type;
      const bool widens = IsNarrowFloat(type) && node.type == DType::kFp32;
      return Reaches(draft, read) &&
             !((Multiplies(draft.family) || draft.has_matvec) && widens && feeds_reduction_[id]);
    });
  }

  bool ShouldJoin(GroupId g, NodeId id) const {
    if (!MayJoin(g, id)) return false;
    Draft fused = drafts_[g];
    Grow(fused, id);
    if (!Fits(fused)) return false;
    const Node& node = program_[id];
    const bool spreads_anew =
        fused.family == Family::kRow && (node.Is<ir::Reduce>() || Same(node.count, FullCount(fused)));
    if (!spreads_anew ||
        (FullCount(fused) * std::max<int64_t>(fused.longest_serial, 1)).Typical() <= kFewElements)
      return true;
    Draft alone = Empty(id);
    Grow(alone, id);
    return IsFaster(fused, alone, drafts_[g]);
  }

  // The deepest, so that shallower work is free to run beside what comes before it.
  GroupId FindGroup(NodeId id) const {
    GroupId best = kNone;
    if (!context_.fusion || program_[id].alone) return best;
    const auto consider = [&](GroupId g) {
      if (g == kNone || g == best || (best != kNone && drafts_[g].depth < drafts_[best].depth)) return;
      if (ShouldJoin(g, id)) best = g;
    };
    for (const Read& read : reads_[id]) consider(owner_[read.value]);
    for (const Read& read : reads_[id]) {
      if (best == kNone && read.IsInPlace()) consider(row_reader_[read.value]);
    }
    return best;
  }

  static Draft United(Draft host, const Draft& guest) {
    const auto added = host.members.insert(host.members.end(), guest.members.begin(), guest.members.end());
    std::ranges::inplace_merge(host.members, added);
    host.inputs.insert(guest.inputs.begin(), guest.inputs.end());
    host.longest_serial = std::max(host.longest_serial, guest.longest_serial);
    return host;
  }

  // Where a node could have joined either of two groups, they become one. Both are open, so neither reads the
  // other. That suits branches of one formula. In a loop, where a dispatch is paid for in every iteration, it
  // also suits windows, and row groups over one domain.
  void MergeSources(GroupId g, NodeId id) {
    const auto writes = [&](NodeId member) { return program_[member].WritesBuffer(); };
    for (const Read& read : reads_[id]) {
      const GroupId other = owner_[read.value];
      if (other == kNone || other == g || drafts_[g].family > Family::kRow ||
          drafts_[other].family != drafts_[g].family || drafts_[other].domain != drafts_[g].domain ||
          !MayJoin(other, id) || std::ranges::any_of(drafts_[other].members, writes))
        continue;
      Draft merged = United(drafts_[g], drafts_[other]);
      if (open_loops_ == 0 && !merged.IsFormula()) continue;
      merged.size += drafts_[other].size;
      Draft grown = merged;
      Grow(grown, id);
      if (!Fits(grown)) continue;
      for (const NodeId member : std::exchange(drafts_[other].members, {})) owner_[member] = g;
      drafts_[g] = std::move(merged);
    }
  }

  // A store must not drift past the next access.
  void CloseLastStore(const Node& access) {
    if (access.buffer() != kNoBuffer && last_store_[access.buffer()] != kNone)
      drafts_[last_store_[access.buffer()]].open = false;
  }

  void Place(NodeId id) {
    const Node& node = program_[id];
    // It waits for the checks so far, so they must neither share its kernel nor drift past it.
    if (node.when != When::kAlways) {
      for (const GroupId checking : std::exchange(checking_, {})) drafts_[checking].open = false;
    }
    CloseLastStore(node);
    for (const Read& read : reads_[id]) CloseLastStore(program_[read.value]);
    GroupId g = FindGroup(id);
    if (g != kNone) MergeSources(g, id);
    if (g == kNone) {
      if (FamilyOf(node) == Family::kMarker) ++region_;
      open_loops_ += node.Is<ir::Loop>() - node.Is<ir::EndLoop>();
      g = static_cast<GroupId>(drafts_.size());
      drafts_.push_back(Empty(id));
    }
    Draft& draft = drafts_[g];
    Grow(draft, id);
    owner_[id] = g;
    if (node.Is<ir::Check>()) checking_.push_back(g);
    for (const Read& read : reads_[id]) {
      const GroupId source = owner_[read.value];
      if (source == g) continue;
      if (draft.family == Family::kRow && Same(program_[read.value].count, FullCount(draft)) &&
          read.IsInPlace())
        row_reader_[read.value] = g;
      if (source == kNone) continue;
      drafts_[source].open = false;
      if (!program_[read.value].IsStatic()) draft.depth = std::max(draft.depth, drafts_[source].depth + 1);
    }
    if (node.Is<ir::Store>()) last_store_[node.buffer()] = g;
    // The whole kernel of a store to a variable may depend on the status.
    const bool stores_variable = node.Is<ir::Store>() && program_.mutable_buffers[node.buffer()].role ==
                                                             MutableBuffer::Role::kVariable;
    if (node.alone || stores_variable) draft.open = false;
  }

  // How many times a group's source would spell out `value`, or zero if another group reads it too.
  int64_t Spellings(NodeId value, GroupId g) const {
    int64_t spellings = 0;
    bool in_place = false;
    for (const NodeId reader : std::set(readers_[value].begin(), readers_[value].end())) {
      if (owner_[reader] == owner_[value]) continue;  // For a check.
      if (owner_[reader] != g) return 0;
      for (const Read& read : reads_[reader]) {
        if (read.value != value || (read.IsInPlace() && std::exchange(in_place, true))) continue;
        spellings += program_[reader].Is<ir::SerialReduce>() ? SizeOf(program_[reader]) : 1;
      }
    }
    return spellings;
  }

  // The members that `value` needs.
  Draft PartFor(const Draft& draft, NodeId value) const {
    std::set<NodeId> needed = {value};
    for (const NodeId member : std::views::reverse(draft.members)) {
      if (!needed.contains(member)) continue;
      for (const Read& read : reads_[member]) needed.insert(read.value);
    }
    Draft part{.first = draft.first, .region = draft.region};
    for (const NodeId member : draft.members) {
      if (needed.contains(member)) Grow(part, member);
    }
    return part;
  }

  // Whether nothing is left of the group.
  bool Dissolve(GroupId g) {
    Draft& whole = drafts_[g];
    const auto pinned = [&](NodeId id) { return program_[id].Is<ir::Copy, ir::Store>(); };
    if (whole.family != Family::kPointwise || std::ranges::any_of(whole.members, pinned)) return false;
    std::vector<NodeId> outputs = OutputsOf(whole);
    const bool checks = std::erase_if(outputs, [&](NodeId id) { return program_[id].Is<ir::Check>(); }) != 0;
    if (outputs.size() != 1) return false;
    const NodeId value = outputs[0];
    const Draft draft = checks ? PartFor(whole, value) : whole;
    // No sum is computed in two kernels.
    if (checks && draft.longest_serial > 0) return false;
    const GroupId target =
        owner_[*std::ranges::find_if(readers_[value], [&](NodeId reader) { return owner_[reader] != g; })];
    Draft& host = drafts_[target];
    const int64_t spellings = Spellings(value, target);
    if (spellings == 0 || !SameScope(host, value, draft.region)) return false;

    // Between two matrix-vector products, the first can do it once for each element.
    const auto is_of_matvec = [&](NodeId id) {
      return owner_[id] != kNone && drafts_[owner_[id]].has_matvec;
    };
    const auto multiplies = [&](NodeId reader) { return IsMatVec(program_, program_[reader]); };
    if (std::ranges::any_of(readers_[value], multiplies) && std::ranges::any_of(draft.inputs, is_of_matvec))
      return false;

    Draft fused = United(host, draft);
    fused.inputs.erase(value);
    fused.size += spellings * draft.size;
    if (!Fits(fused) || !IsFaster(fused, draft, host)) return false;
    for (const NodeId member : draft.members) owner_[member] = target;
    for (const NodeId member : draft.members)
      std::erase_if(readers_[member], [&](NodeId reader) { return owner_[reader] == g; });
    host = std::move(fused);
    whole.only_checks = checks;
    return !checks;
  }

  const Program& program_;
  const FusionContext& context_;
  const std::vector<bool> is_inline_;
  const std::vector<bool> feeds_reduction_;
  std::vector<std::vector<Read>> reads_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<GroupId> owner_;
  std::vector<GroupId> row_reader_;  // The last row group that read each value whole, straight from memory.
  std::vector<GroupId> last_store_;  // For each mutable buffer.
  std::vector<Draft> drafts_;
  std::vector<GroupId> checking_;  // The groups with checks, since the last that reads the status.
  uint32_t region_ = 0;            // Counts loop boundaries, which no group may straddle.
  int open_loops_ = 0;
};

}  // namespace

Result<std::vector<Group>> FormGroups(const Program& program, const FusionContext& context) {
  std::vector<Group> groups = TRY(Fuser(program, context).Run());
  if (context.fusion) {
    FormMatVecs(program, context, groups);
    JoinFormulas(program, context.max_tensors, groups);
    JoinChecks(program, context.max_tensors, groups);
  }
  TRY(Within(groups.size(), context.limits.max_dispatches, "dispatches", "max_dispatches"));
  return groups;
}

}  // namespace tosavk::compiler

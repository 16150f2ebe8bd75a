// Two sweeps. The first takes the nodes in order, and adds each to a group that computes one of its
// operands, if that group is still open. A group closes once anything outside reads from it, and runs
// where its last member stood, so no cycle can form. The second dissolves a pointwise group into its
// only reader.
#include "compiler/fusion.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/budget.h"
#include "compiler/inlining.h"

namespace tosavk::compiler {
namespace {

using Family = Group::Family;
using GroupId = uint32_t;
constexpr GroupId kNone = UINT32_MAX;

// Keeps a kernel's source, its registers and the driver's compile time in bounds.
constexpr int64_t kMaxCost = 96;

// Roughly the instructions for one element.
int64_t CostOf(const Node& node) {
  if (node.kind == Kind::kFold) return std::min<int64_t>(node.domain.length, 32);
  if (node.kind == Kind::kConcat) return std::ssize(node.operands);
  const std::string& text = node.expression;
  const bool heavy = text.contains("apply_scale") || (text.starts_with("op_") && text.ends_with("($0)"));
  return heavy ? 4 : 1;
}

struct Draft {
  Group group;
  std::vector<NodeId> members;
  std::set<NodeId> inputs;
  uint32_t region = 0, depth = 0;
  int64_t cost = 0, longest_fold = 0;
  bool open = true;
};

// A fold's loop would multiply the turns of a kernel's own loops, and so the time of one workgroup. Rows
// take just enough to add up the parts of a split product.
bool FoldFits(int64_t length, Family host) {
  return length <= (host == Family::kRow ? 32 : host == Family::kProduct ? kLongestUnrolledFold : INT64_MAX);
}

class Fuser {
 public:
  Fuser(const Program& program, bool fuse)
      : program_(program),
        fuse_(fuse),
        is_inline_(ChooseInline(program, fuse)),
        reads_(program.nodes.size()),
        readers_(program.nodes.size()),
        unmet_(program.nodes.size()),
        owner_(program.nodes.size(), kNone),
        row_reader_(program.nodes.size(), kNone) {}

  Result<std::vector<Group>> Run(const ProgramLimits& limits) && {
    std::vector<NodeId> placed;
    for (NodeId id = 0; id < program_.nodes.size(); ++id) {
      if (is_inline_[id] || program_[id].IsLeaf()) continue;
      placed.push_back(id);
      reads_[id] = ReadsOf(program_, is_inline_, id);
      for (const Read& read : reads_[id]) {
        readers_[read.value].push_back(id);
        ++unmet_[read.value];
      }
    }
    for (const NodeId id : placed) Place(id);

    std::vector<GroupId> order(drafts_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](GroupId g) { return drafts_[g].members.back(); });
    std::vector<Group> groups;
    uint64_t effort = 0;
    for (const GroupId g : order) {
      if (fuse_ && Dissolve(g)) continue;
      effort += groups.emplace_back(Finish(g)).nodes.size();
      TRY(CheckEffort(effort, limits));
    }
    return groups;
  }

 private:
  int64_t FullCount(const Draft& draft) const {
    const Domain& domain = draft.group.domain;
    return draft.group.family == Family::kRow ? Product({domain.outer, domain.length, domain.inner})
                                              : program_[draft.group.first].count;
  }

  bool SameScope(const Draft& draft, NodeId id, uint32_t region) const {
    const Node &first = program_[draft.group.first], &node = program_[id];
    return first.phase == node.phase && first.gate == node.gate &&
           (draft.region == region || node.IsStatic());
  }

  // Whether the value is in registers of the very invocation that needs it.
  bool Reaches(const Draft& draft, const Read& read) const {
    if (!read.aligned) return false;
    if (!read.view) return true;
    const auto [outer, length, inner] = draft.group.domain;
    return draft.group.family == Family::kRow && program_[read.value].count == outer * inner &&
           *read.view == View::Broadcast({outer, 1, inner}, {outer, length, inner}).Canonical();
  }

  bool CanJoin(GroupId g, NodeId id) const {
    const Draft& draft = drafts_[g];
    const Node& node = program_[id];
    if (!draft.open || !SameScope(draft, id, region_) || draft.cost + CostOf(node) > kMaxCost) return false;
    if (node.kind == Kind::kReduce) {
      const bool fits = draft.group.family == Family::kRow
                            ? draft.group.domain == node.domain
                            : draft.group.family == Family::kPointwise &&
                                  FullCount(draft) == program_[node.operands[0]].count;
      if (!fits || !FoldFits(draft.longest_fold, Family::kRow)) return false;
    }
    std::set<NodeId> inputs = draft.inputs;
    for (const Read& read : reads_[id]) {
      if (owner_[read.value] != g) {
        inputs.insert(read.value);
      } else if (!Reaches(draft, read)) {
        return false;
      }
    }
    const auto outputs = std::ranges::count_if(draft.members, [&](NodeId member) {
      return unmet_[member] > 0 || program_[member].kind == Kind::kStore;
    });
    return inputs.size() + outputs + 1 <= kMaxTensors;
  }

  // The deepest, so that shallower work is free to run beside what comes before it.
  GroupId FindGroup(NodeId id) const {
    GroupId best = kNone;
    if (!fuse_ || program_[id].alone) return best;
    const auto consider = [&](GroupId g) {
      if (g != kNone && (best == kNone || drafts_[g].depth >= drafts_[best].depth) && CanJoin(g, id))
        best = g;
    };
    for (const Read& read : reads_[id]) consider(owner_[read.value]);
    for (const Read& read : reads_[id]) {
      if (best == kNone && read.aligned && !read.view) consider(row_reader_[read.value]);
    }
    return best;
  }

  GroupId Open(NodeId id) {
    Family family = Family::kPointwise;
    switch (program_[id].kind) {
      case Kind::kContract: family = Family::kProduct; break;
      case Kind::kScatter: family = Family::kScatter; break;
      case Kind::kLoop:
      case Kind::kEndLoop:
        family = Family::kMarker;
        ++region_;
        break;
      default: break;
    }
    drafts_.push_back({.group = {.family = family, .first = id}, .region = region_});
    return static_cast<GroupId>(drafts_.size() - 1);
  }

  void Place(NodeId id) {
    const Node& node = program_[id];
    for (const Read& read : reads_[id]) --unmet_[read.value];
    GroupId g = FindGroup(id);
    if (g == kNone) g = Open(id);
    Draft& draft = drafts_[g];
    if (node.kind == Kind::kReduce) {
      draft.group.family = Family::kRow;
      draft.group.domain = node.domain;
    }
    owner_[id] = g;
    draft.members.push_back(id);
    draft.cost += CostOf(node);
    if (node.kind == Kind::kFold) draft.longest_fold = std::max(draft.longest_fold, node.domain.length);
    for (const Read& read : reads_[id]) {
      const GroupId source = owner_[read.value];
      if (source == g) continue;
      draft.inputs.insert(read.value);
      const bool whole_rows =
          draft.group.family == Family::kRow && program_[read.value].count == FullCount(draft);
      if (whole_rows && read.aligned && !read.view) row_reader_[read.value] = g;
      if (source == kNone) continue;
      drafts_[source].open = false;
      if (!program_[read.value].IsStatic()) draft.depth = std::max(draft.depth, drafts_[source].depth + 1);
    }
    // A store that others may load must not drift past them.
    const bool is_loaded = node.kind == Kind::kStore && program_.cells[node.cell].role != Cell::Role::kOutput;
    if (node.alone || is_loaded) draft.open = false;
  }

  std::vector<NodeId> OutputsOf(GroupId g) const {
    std::vector<NodeId> outputs;
    for (const NodeId member : drafts_[g].members) {
      const bool leaves =
          std::ranges::any_of(readers_[member], [&](NodeId reader) { return owner_[reader] != g; });
      if (leaves || program_[member].kind == Kind::kStore) outputs.push_back(member);
    }
    return outputs;
  }

  bool Dissolve(GroupId g) {
    Draft& draft = drafts_[g];
    const auto pinned = [&](NodeId id) {
      return program_[id].kind == Kind::kCopy || program_[id].kind == Kind::kStore;
    };
    if (draft.group.family != Family::kPointwise || std::ranges::any_of(draft.members, pinned)) return false;
    const std::vector<NodeId> outputs = OutputsOf(g);
    if (outputs.size() != 1) return false;
    const NodeId value = outputs[0];
    const GroupId target = owner_[readers_[value].front()];
    Draft& host = drafts_[target];
    if (!FoldFits(draft.longest_fold, host.group.family)) return false;

    int64_t fetched = 0, ways = 0;
    bool aligned = false;
    for (const NodeId reader : std::set(readers_[value].begin(), readers_[value].end())) {
      if (owner_[reader] != target) return false;
      for (const Read& read : reads_[reader]) {
        // Aligned reads of one element are computed once.
        if (read.value != value || (read.aligned && !read.view && std::exchange(aligned, true))) continue;
        fetched = SaturatingAdd(fetched, read.elements);
        ways += program_[reader].kind == Kind::kFold ? CostOf(program_[reader]) : 1;
      }
    }
    // Computing an element several times must cost less than a trip through memory and a dispatch.
    const int64_t count = program_[value].count;
    if (fetched > count && SaturatingMul(fetched, draft.cost) > std::max<int64_t>(12 * count, 1 << 16))
      return false;

    // Work in a product's loads stalls its prefetch, which only a saved dispatch of a small one repays.
    const bool feeds_product = host.group.family == Family::kProduct && !aligned;
    if (feeds_product && draft.cost > 4 && count > 1 << 19) return false;

    std::set<NodeId> inputs = host.inputs;
    inputs.erase(value);
    inputs.insert(draft.inputs.begin(), draft.inputs.end());
    const int64_t cost = host.cost + ways * draft.cost;
    if (!SameScope(host, value, draft.region) || cost > kMaxCost ||
        inputs.size() + OutputsOf(target).size() > kMaxTensors)
      return false;

    host.inputs = std::move(inputs);
    host.cost = cost;
    host.longest_fold = std::max(host.longest_fold, draft.longest_fold);
    for (const NodeId member : draft.members) owner_[member] = target;
    host.members.insert(host.members.begin(), draft.members.begin(), draft.members.end());
    return true;
  }

  Group Finish(GroupId g) {
    Group group = std::move(drafts_[g].group);
    group.inputs.assign(drafts_[g].inputs.begin(), drafts_[g].inputs.end());
    group.outputs = OutputsOf(g);
    std::vector<NodeId> pending = drafts_[g].members;
    std::set<NodeId> nodes(pending.begin(), pending.end());
    while (!pending.empty()) {
      const Node& node = program_[pending.back()];
      pending.pop_back();
      for (const NodeId operand : node.operands) {
        if (is_inline_[operand] && nodes.insert(operand).second) pending.push_back(operand);
      }
    }
    group.nodes.assign(nodes.begin(), nodes.end());
    return group;
  }

  const Program& program_;
  const bool fuse_;
  const std::vector<bool> is_inline_;
  std::vector<std::vector<Read>> reads_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<uint32_t> unmet_;  // Reads of each value by nodes that are not placed yet.
  std::vector<GroupId> owner_;
  std::vector<GroupId> row_reader_;  // The last row group that read each value whole, straight from memory.
  std::vector<Draft> drafts_;
  uint32_t region_ = 0;  // Counts loop boundaries, which no group may straddle.
};

}  // namespace

Result<std::vector<Group>> FormGroups(const Program& program, bool fuse, const ProgramLimits& limits) {
  return Fuser(program, fuse).Run(limits);
}

std::string Print(const std::vector<Group>& groups) {
  const auto list = [](const std::vector<NodeId>& ids) {
    std::string text;
    for (const NodeId id : ids) text += Format(" %{}", id);
    return text;
  };
  std::string text;
  for (const Group& group : groups) {
    text +=
        Format("group:{} | reads{} | writes{}\n", list(group.nodes), list(group.inputs), list(group.outputs));
  }
  return text;
}

}  // namespace tosavk::compiler

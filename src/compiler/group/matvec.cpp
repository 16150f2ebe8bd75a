// Of two groups that merge, the earlier is delayed to the place of the later. Each line of the product then
// computes the vector for itself, with the same operators in the same order, so that still has one value.
#include "compiler/group/matvec.h"

#include <algorithm>
#include <ranges>

#include "compiler/group/patch.h"

namespace tosavk::compiler {
namespace {

using Family = Group::Family;

// Keep the search, and the kernel's source, in bounds.
constexpr size_t kFurthestMove = 32, kMostNodes = 256;

class MatVecFormer {
 public:
  MatVecFormer(const Program& program, const FusionContext& context, std::vector<Group>& groups)
      : program_(program), context_(context), groups_(groups), readers_(program.nodes.size()) {
    for (const Group& group : groups) CountReads(group, 1);
  }

  void Run() {
    for (size_t place = 0; place < groups_.size(); ++place) {
      if (!Convert(groups_[place])) continue;
      for (size_t early = place; early-- > place - std::min(place, kFurthestMove);) {
        if (MakesVector(groups_[early], groups_[place])) Merge(early, place, /*host=*/place);
      }
      for (size_t host = place, late = place + 1; late < std::min(groups_.size(), place + kFurthestMove);
           ++late) {
        if (FinishesResults(groups_[late], groups_[host]) && Merge(host, late, host)) host = late;
      }
    }
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
  }

 private:
  void CountReads(const Group& group, int change) {
    for (const NodeId id : group.inputs) readers_[id] += change;
  }

  // A check must come before the writes to variables, so it shares no kernel with one. A scatter in place is
  // kept alone only because other kernels cannot store one.
  bool MayMerge(const Group& group) const {
    return !group.nodes.empty() && std::ranges::all_of(group.nodes, [&](NodeId id) {
      const Node& node = program_[id];
      return node.count.IsFixed() && (!node.alone || node.Is<ir::Scatter>()) &&
             node.when != When::kIfFailed && !node.Is<ir::Check>();
    });
  }

  bool Convert(Group& group) const {
    if (group.family != Family::kRow || !MayMerge(group)) return false;
    const std::vector<std::vector<NodeId>> rounds = ReductionRounds(program_, group);
    if (rounds.size() != 1 || rounds[0].size() != 1 || !IsMatVec(program_, program_[rounds[0][0]]))
      return false;
    Group converted = group;
    converted.family = Family::kMatVec;
    converted.first = rounds[0][0];
    std::optional<Patch> patch = FindPatch(program_, converted);
    if (!patch) return false;
    converted.patch = std::move(*patch);
    group = std::move(converted);
    return true;
  }

  bool MakesVector(const Group& guest, const Group& host) const {
    const Size length = host.domain.length;
    const auto is_sum = [&](NodeId id) {
      const Node& node = program_[id];
      return !node.reduction() || (node.Is<ir::Reduce>() && node.operands.size() == 1 && IsFloat(node.type) &&
                                   node.reduction()->combiner == Combiner::kSum);
    };
    const auto is_only_for_host = [&](NodeId id) {
      return host.Reads(id) && readers_[id] == 1 && !program_[id].Is<ir::Copy>() &&
             (Same(program_[id].count, length) || Same(program_[id].count, 1));
    };
    const bool fits = guest.family == Family::kPointwise ||
                      (guest.family == Family::kRow && guest.domain == Domain{1, length, 1});
    return fits && std::ranges::all_of(guest.outputs, is_only_for_host) &&
           std::ranges::all_of(guest.nodes, is_sum);
  }

  bool FinishesResults(const Group& guest, const Group& host) const {
    const bool fits = guest.family == Family::kPointwise ||
                      (guest.family == Family::kScatter && program_[guest.first].WritesBuffer());
    return fits && ReadsFrom(guest, host);
  }

  static bool ReadsFrom(const Group& reader, const Group& source) {
    return std::ranges::any_of(source.outputs, [&](NodeId id) { return reader.Reads(id); });
  }

  // Whether `writer` writes a mutable buffer that `other` touches, or that says whether it runs.
  bool Overwrites(const Group& writer, const Group& other) const {
    return std::ranges::any_of(writer.outputs, [&](NodeId output) {
      const MutableBufferId buffer = program_[output].buffer();
      const auto touches = [&](NodeId id) { return program_[id].buffer() == buffer; };
      return buffer != kNoBuffer &&
             (std::ranges::any_of(other.inputs, touches) || std::ranges::any_of(other.outputs, touches) ||
              program_.FlagOf(program_[other.first].predicate) == buffer);
    });
  }

  bool MayDelay(size_t from, size_t to) const {
    const Group& group = groups_[from];
    return std::ranges::none_of(std::views::iota(from + 1, to + 1), [&](size_t place) {
      const Group& other = groups_[place];
      return !other.nodes.empty() && (other.family == Family::kMarker || Overwrites(group, other) ||
                                      Overwrites(other, group) || (place < to && ReadsFrom(other, group)));
    });
  }

  bool Merge(size_t early, size_t late, size_t host) {
    const Group& guest = groups_[early + late - host];
    const Node &product = program_[groups_[host].first], &other = program_[guest.first];
    if (!MayMerge(guest) || other.phase != product.phase || other.predicate != product.predicate ||
        !MayDelay(early, late))
      return false;
    Group merged = United(groups_[host], guest);

    std::erase_if(merged.outputs, [&](NodeId id) { return groups_[late].Reads(id) && readers_[id] == 1; });
    if (merged.inputs.size() + merged.outputs.size() > context_.max_tensors ||
        merged.nodes.size() > kMostNodes)
      return false;
    std::optional<Patch> patch = FindPatch(program_, merged);
    if (!patch) return false;
    merged.patch = std::move(*patch);
    if (context_.Cycles(program_, merged) >
        context_.Cycles(program_, groups_[early]) + context_.Cycles(program_, groups_[late]))
      return false;
    for (const size_t place : {early, late}) CountReads(groups_[place], -1);
    CountReads(merged, 1);
    groups_[early] = {};
    groups_[late] = std::move(merged);
    return true;
  }

  const Program& program_;
  const FusionContext& context_;
  std::vector<Group>& groups_;  // One that has been merged into another has no nodes.
  std::vector<int> readers_;    // For each node, the groups that read it from memory.
};

}  // namespace

void FormMatVecs(const Program& program, const FusionContext& context, std::vector<Group>& groups) {
  MatVecFormer(program, context, groups).Run();
}

}  // namespace tosavk::compiler

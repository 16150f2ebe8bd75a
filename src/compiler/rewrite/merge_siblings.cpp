// Siblings are products of one tensor with constant weights. Merging them must not cost them their epilogues,
// so the maps that follow each are merged too, for as long as all do the same with constants of their
// columns. One that lacks a bias or a scale is given a neutral one. Two whose results meet in a map, as the
// halves of a gated layer do, have their columns interleaved, so that the product's kernel can do that map
// too.
#include <algorithm>
#include <map>
#include <set>

#include "compiler/failure.h"
#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr size_t kLongestEpilogue = 16;
constexpr int kDeepestWeights = 6;

// One map of the merged product. Each sibling has its own, or none and is left as it is.
using Step = std::vector<std::optional<NodeId>>;

struct Merger {
  std::vector<NodeId> products, ends;
  std::vector<Step> steps;
  bool interleaves = false;
};

class Planner {
 public:
  explicit Planner(const Program& program) : program_(program), readers_(program.Readers()) {}

  std::vector<Merger> Plan() const {
    // By the loop's region and the shared operand.
    std::map<std::tuple<uint32_t, NodeId, Size::Id, DType>, std::vector<NodeId>> families;
    uint32_t region = 0;
    for (NodeId id = 0; id < program_.nodes.size(); ++id) {
      const Node& node = program_[id];
      if (node.Is<ir::Loop, ir::EndLoop>()) ++region;
      const auto* c = node.If<Contraction>();
      if (c && Same(c->batch, 1) && node.phase == Phase::kRun && node.predicate == kNoBuffer &&
          IsOwnWeight(node.operands[1]))
        families[{region, node.operands[0], c->k.id(), c->result}].push_back(id);
    }
    std::vector<Merger> mergers;
    for (auto& [key, products] : families) {
      if (products.size() > kMaxConcatOperands) continue;
      // A file may give the values more bits than the queries and keys, which still merge.
      for (auto first = products.begin(); first != products.end();) {
        const auto is_alike = [&, lead = *first](NodeId id) {
          return AreMadeAlike(program_[id].operands[1], program_[lead].operands[1], 0);
        };
        const auto last = std::stable_partition(first + 1, products.end(), is_alike);
        if (auto merger = Merge({first, last})) mergers.push_back(*std::move(merger));
        first = last;
      }
    }
    return mergers;
  }

 private:
  std::optional<Merger> Merge(const std::vector<NodeId>& products) const {
    if (products.size() < 2) return std::nullopt;
    Merger merger{products, products};
    while (merger.steps.size() < kLongestEpilogue && Extend(merger)) {
    }
    merger.interleaves = Meet(merger);
    const auto has_more = [&](NodeId id) { return HasMoreEpilogue(id); };
    if (!merger.interleaves && std::ranges::any_of(merger.ends, has_more)) return std::nullopt;
    return merger;
  }

  // Another reader would make it be stored twice.
  bool IsOwnWeight(NodeId id) const {
    const Node& node = program_[id];
    return node.IsStatic() && !node.varies && readers_[id].size() == 1 &&
           (!node.Is<View>() || readers_[node.operands[0]].size() == 1);
  }

  // Else the weights stage could not join their rematerialized weights.
  bool AreMadeAlike(NodeId a, NodeId b, int depth) const {
    const Node &x = program_[a], &y = program_[b];
    if (x.op.index() != y.op.index() || x.type != y.type ||
        (x.Is<ir::Map>() && x.As<ir::Map>() != y.As<ir::Map>()))
      return false;
    return depth == kDeepestWeights || std::ranges::equal(x.operands, y.operands, [&](NodeId i, NodeId j) {
             return AreMadeAlike(i, j, depth + 1);
           });
  }

  // A cast to a wider type is done by its readers.
  bool IsEpilogue(NodeId reader, NodeId value) const {
    const Node& node = program_[reader];
    return node.Is<ir::Map>() && node.predicate == kNoBuffer &&
           !(node.operands.size() == 1 && StorageBits(node.type) > StorageBits(program_[value].type));
  }

  bool HasMoreEpilogue(NodeId id) const {
    return std::ranges::all_of(readers_[id], [&](NodeId reader) { return IsEpilogue(reader, id); });
  }

  // The only reader of `end`, if it is a map of that and of constants that are the same in each row.
  std::optional<NodeId> NextMap(NodeId end, const Contraction& c) const {
    if (readers_[end].size() != 1 || !IsEpilogue(readers_[end][0], end)) return std::nullopt;
    const Node& map = program_[readers_[end][0]];
    const auto is_by_column = [&](NodeId id) {
      const View* view = program_[id].If<View>();
      const bool repeats =
          view && !view->axes.empty() && view->axes[0].Repeats() && Divides(c.m, view->axes[0].size);
      return program_[id].IsStatic() && (Same(c.m, 1) || repeats);
    };
    const bool suits =
        map.operands[0] == end && std::all_of(map.operands.begin() + 1, map.operands.end(), is_by_column);
    return suits ? std::optional(readers_[end][0]) : std::nullopt;
  }

  bool DoTheSame(NodeId a, NodeId b) const {
    const Node &x = program_[a], &y = program_[b];
    const auto type = [&](NodeId id) { return program_[id].type; };
    return x.As<ir::Map>() == y.As<ir::Map>() && x.type == y.type && x.rounded == y.rounded &&
           std::ranges::equal(x.operands, y.operands, {}, type, type);
  }

  bool Extend(Merger& merger) const {
    Step next;
    for (size_t i = 0; i < merger.ends.size(); ++i)
      next.push_back(NextMap(merger.ends[i], program_[merger.products[i]].As<Contraction>()));
    for (const std::optional<NodeId>& lead : next) {
      if (!lead) continue;
      Step step = next;
      for (std::optional<NodeId>& map : step) {
        if (map && !DoTheSame(*map, *lead)) map.reset();
      }
      const Node& node = program_[*lead];
      const bool has_neutral = (node.Applies(ScalarOp::kAdd) || node.Applies(ScalarOp::kMul)) &&
                               node.type == program_[merger.ends[0]].type &&
                               node.type == program_[node.operands[1]].type;
      if (!has_neutral && std::ranges::contains(step, std::optional<NodeId>())) continue;
      for (size_t i = 0; i < step.size(); ++i) merger.ends[i] = step[i].value_or(merger.ends[i]);
      merger.steps.push_back(std::move(step));
      return true;
    }
    return false;
  }

  // The first maps that follow from `id` through maps alone.
  std::set<NodeId> EpilogueOf(NodeId id) const {
    std::set<NodeId> maps;
    for (std::vector<NodeId> pending = {id}; !pending.empty() && maps.size() < kLongestEpilogue;) {
      id = pending.back();
      pending.pop_back();
      for (const NodeId reader : readers_[id]) {
        if (!program_[reader].Is<ir::Map>() || maps.size() == kLongestEpilogue) continue;
        if (maps.insert(reader).second) pending.insert(pending.begin(), reader);
      }
    }
    return maps;
  }

  // A product with a vector gains nothing by it, but can then share its weights with those of more rows.
  bool Meet(const Merger& merger) const {
    const auto is_mapped = [&](NodeId id) {
      return std::ranges::all_of(readers_[id], [&](NodeId reader) { return program_[reader].Is<ir::Map>(); });
    };
    if (merger.ends.size() != 2 || !std::ranges::all_of(merger.ends, is_mapped)) return false;
    const std::set<NodeId> first = EpilogueOf(merger.ends[0]), second = EpilogueOf(merger.ends[1]);
    return std::ranges::find_first_of(first, second) != first.end();
  }

  const Program& program_;
  std::vector<std::vector<NodeId>> readers_;
};

class Joiner {
 public:
  Joiner(Builder& b, const Program& old, std::vector<NodeId>& renamed, const Merger& merger)
      : b_(b),
        old_(old),
        renamed_(renamed),
        merger_(merger),
        whole_(old[merger.products[0]].As<Contraction>()) {
    for (const NodeId id : merger.products) widths_.push_back(old[id].As<Contraction>().n);
    whole_.n = std::ranges::fold_left(widths_, Size(), std::plus());
  }

  // Gives each sibling's end its new name.
  void Join() {
    std::vector<NodeId> weights;
    for (const NodeId id : merger_.products) weights.push_back(renamed_[old_[id].operands[1]]);
    NodeId all = b_.Contract(renamed_[old_[merger_.products[0]].operands[0]], SideBySide(weights), whole_);
    for (const Step& step : merger_.steps) {
      const Node& lead = old_[**std::ranges::find_if(step, [](const auto& map) { return map.has_value(); })];
      b_.scope.origin = lead.origin;
      std::vector<NodeId> operands = {all};
      for (size_t i = 1; i < lead.operands.size(); ++i) operands.push_back(JoinConstants(step, lead, i));
      all = b_.Map(lead.As<ir::Map>(), lead.type, std::move(operands), lead.rounded);
    }
    Size first = 0;
    for (int64_t i = 0; i < std::ssize(widths_); first += widths_[i++]) {
      const View share = merger_.interleaves ? View{{{whole_.m * widths_[i], 2}}, i}
                                             : View{{{whole_.m, whole_.n}, {widths_[i], 1}}, first};
      renamed_[merger_.ends[i]] = b_.Through(all, share);
    }
  }

 private:
  NodeId SideBySide(std::vector<NodeId> operands) {
    return b_.Concat(std::move(operands), merger_.interleaves ? widths_[0] : 1);
  }

  // Adding -0 changes no float, not even -0.
  NodeId Neutral(const Node& map) {
    const uint64_t sign = IsFloat(map.type) ? uint64_t{1} << (StorageBits(map.type) - 1) : 0;
    return b_.Literal(map.type,
                      map.Applies(ScalarOp::kAdd) ? sign : IdentityOf(Combiner::kProduct, map.type));
  }

  NodeId JoinConstants(const Step& step, const Node& lead, size_t operand) {
    std::vector<NodeId> rows;
    for (size_t i = 0; i < step.size(); ++i) {
      rows.push_back(step[i]
                         ? b_.Through(renamed_[old_[*step[i]].operands[operand]], View::Dense({widths_[i]}))
                         : b_.Repeat(Neutral(lead), widths_[i]));
    }
    const std::optional<NodeId> literal = b_.LiteralOf(rows[0]);
    if (literal && std::ranges::all_of(rows, [&](NodeId id) { return b_.LiteralOf(id) == literal; }))
      return *literal;
    return b_.Broadcast(b_.Copy(SideBySide(std::move(rows))), {1, whole_.n}, {whole_.m, whole_.n});
  }

  Builder& b_;
  const Program& old_;
  std::vector<NodeId>& renamed_;
  const Merger& merger_;
  Contraction whole_;
  Sizes widths_;
};

}  // namespace

Result<Program> MergeSiblings(Program program, const PassContext& context) {
  const std::vector<Merger> mergers = Planner(program).Plan();
  if (mergers.empty()) return program;
  std::vector<const Merger*> merged_by(program.nodes.size());
  for (const Merger& merger : mergers) {
    for (const NodeId id : merger.products) merged_by[id] = &merger;
    for (const Step& step : merger.steps) {
      for (const std::optional<NodeId>& map : step) merged_by[map.value_or(merger.products[0])] = &merger;
    }
  }
  Builder b(program);
  std::vector<NodeId> renamed(program.nodes.size());
  // Constants first, since the first sibling needs the weights of all.
  for (const bool is_static : {true, false}) {
    for (NodeId id = 0; id < program.nodes.size(); ++id) {
      if (program[id].IsStatic() != is_static) continue;
      Node node = program[id];
      b.scope = {node.phase, node.predicate, node.origin};
      if (const Merger* merger = merged_by[id]) {
        if (id == merger->products[0]) Joiner(b, program, renamed, *merger).Join();
        continue;
      }
      for (NodeId& operand : node.operands) operand = renamed[operand];
      renamed[id] = node.Is<View>() ? b.Through(node.operands[0], node.As<View>()) : b.Add(std::move(node));
    }
  }
  TRY(CheckEffort(b.effort(), context.limits));
  return std::move(b).Finish();
}

}  // namespace tosavk::compiler

#include "compiler/attention.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "compiler/inlining.h"

namespace tosavk::compiler {
namespace {

using Family = Group::Family;

constexpr uint32_t kPack = 8;  // fp16 elements.

constexpr int64_t kMostWidth = 128;
// What an invocation keeps in registers, in packs.
constexpr uint32_t kMostPrefetched = 16, kMostScores = 16;

uint32_t TilePacks(uint32_t rows, uint32_t depth, bool transposed) {
  return MatrixTilePacks(rows, depth, transposed, kPack, /*pack_words=*/4);
}

// Whether the row group asks for each element of `value` only at that same element.
bool ReadsInPlace(const Program& program, const Group& row, NodeId value) {
  std::set<NodeId> derived = {value};
  for (const NodeId id : row.nodes) {
    const Node& node = program[id];
    if (std::ranges::none_of(node.operands, [&](NodeId operand) { return derived.contains(operand); }))
      continue;
    if (node.kind == Kind::kMap) derived.insert(id);
    if (node.kind != Kind::kMap && node.kind != Kind::kReduce) return false;
  }
  return true;
}

bool Chains(const Program& program, const Group& scores, const Group& row, const Group& context) {
  const Contraction &first = program[scores.first].contraction, &second = program[context.first].contraction;
  const NodeId weights = row.outputs[0];
  const auto uses = [&](NodeId id) { return std::ranges::count(program[id].operands, weights); };
  const bool shapes = row.domain == Domain{first.batch * first.m, first.n, 1} &&
                      second.batch == first.batch && second.m == first.m && second.k == first.n &&
                      !second.a_transposed;
  return shapes && program[context.first].operands[0] == weights && uses(context.first) == 1 &&
         std::ranges::count_if(context.nodes, uses) == 1 &&
         program[scores.first].gate == program[context.first].gate &&
         program[scores.first].phase == program[context.first].phase &&
         ReadsInPlace(program, row, scores.outputs[0]);
}

Group Join(const Group& scores, const Group& row, const Group& context) {
  std::set<NodeId> nodes, inputs;
  for (const Group* part : {&scores, &row, &context}) {
    nodes.insert(part->nodes.begin(), part->nodes.end());
    inputs.insert(part->inputs.begin(), part->inputs.end());
  }
  inputs.erase(scores.outputs[0]);
  inputs.erase(row.outputs[0]);
  return {.family = Family::kAttention,
          .domain = row.domain,
          .first = scores.first,
          .second = context.first,
          .nodes = {nodes.begin(), nodes.end()},
          .inputs = {inputs.begin(), inputs.end()},
          .outputs = context.outputs};
}

}  // namespace

std::optional<AttentionLayout> LayOutAttention(const Node& scores, const Node& context,
                                               const DeviceCaps& caps) {
  const Contraction &first = scores.contraction, &second = context.contraction;
  for (const Node* product : {&scores, &context}) {
    if (product->contraction.operand != DType::kFp16 || !product->tiling.UsesMatrix() ||
        product->tiling.splits != 1)
      return std::nullopt;
  }
  const MatrixShape& unit = scores.tiling.matrix;
  const uint32_t parts = caps.subgroup_size / unit.m, span = parts * kPack;
  // More subgroups share each load of keys and each fetch of instructions, once the device is full.
  const int64_t units = CeilDiv<int64_t>(first.m, unit.m),
                most = first.batch * units >= 16 * int64_t{caps.compute_units} ? 8 : 4;
  const auto subgroups = static_cast<uint32_t>(std::max<int64_t>(CeilDiv(units, CeilDiv(units, most)), 4));
  if (caps.small_kernels || parts == 0 || span % std::max(unit.n, unit.k) != 0 ||
      subgroups * caps.subgroup_size > caps.max_invocations)
    return std::nullopt;
  if (first.n % kPack != 0 || first.n > int64_t{kMostScores} * span ||
      std::max(first.k, second.n) > kMostWidth)
    return std::nullopt;

  AttentionLayout layout{.invocations = subgroups * caps.subgroup_size,
                         .rows = subgroups * unit.m,
                         .keys = RoundUp<uint32_t>(first.n, span),
                         .depth = RoundUp<uint32_t>(first.k, unit.k),
                         .width = RoundUp<uint32_t>(second.n, span),
                         .parts = parts};
  const uint32_t query_packs = std::max(TilePacks(layout.rows, layout.depth, first.a_transposed),
                                        TilePacks(layout.rows, 2 * span, false));
  for (uint32_t chunks = 1; chunks <= 8; ++chunks) {
    layout.chunk = RoundUp(CeilDiv(layout.keys, chunks), span);
    layout.chunk_packs = std::max(TilePacks(layout.chunk, layout.depth, first.b_transposed),
                                  TilePacks(layout.width, layout.chunk, second.b_transposed));
    layout.shared_packs = layout.chunk_packs + query_packs;
    const uint32_t loads = layout.chunk * std::max(layout.depth, layout.width) / kPack;
    if (layout.shared_packs * 16 <= caps.max_shared_bytes && loads <= kMostPrefetched * layout.invocations)
      return layout;
  }
  return std::nullopt;
}

std::vector<Group> MergeAttention(const Program& program, std::vector<Group> groups, const DeviceCaps& caps) {
  std::vector<std::vector<size_t>> readers(program.nodes.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const NodeId input : groups[i].inputs) readers[input].push_back(i);
  }
  const auto only_reader = [&](const Group& group, Family family) -> Group* {
    if (group.outputs.size() != 1 || readers[group.outputs[0]].size() != 1) return nullptr;
    Group& reader = groups[readers[group.outputs[0]][0]];
    return reader.family == family ? &reader : nullptr;
  };
  for (Group& scores : groups) {
    Group* row = scores.family == Family::kProduct ? only_reader(scores, Family::kRow) : nullptr;
    Group* context = row ? only_reader(*row, Family::kProduct) : nullptr;
    if (!context || !Chains(program, scores, *row, *context) ||
        !LayOutAttention(program[scores.first], program[context->first], caps))
      continue;
    Group joined = Join(scores, *row, *context);
    if (joined.inputs.size() + joined.outputs.size() > kMaxTensors) continue;
    *context = std::move(joined);
    scores.nodes.clear();
    row->nodes.clear();
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  return groups;
}

}  // namespace tosavk::compiler

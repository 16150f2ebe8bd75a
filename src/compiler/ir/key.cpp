#include "compiler/ir/key.h"

namespace tosavk::compiler {
namespace {

// Kinds are taken apart, so that a new field cannot be forgotten here.

void AddFields(Key& key, const Domain& domain) {
  const auto& [outer, length, inner] = domain;
  key.Add(outer, length, inner);
}

template <typename Kind>
  requires std::is_empty_v<Kind>
void AddFields(Key&, const Kind&) {}

void AddFields(Key& key, const ir::Constant& constant) {
  key.Add(reinterpret_cast<intptr_t>(constant.data.data()));
}

template <typename Kind>
  requires(std::is_same_v<Kind, ir::Load> || std::is_same_v<Kind, ir::Loop> ||
           std::is_same_v<Kind, ir::EndLoop> || std::is_same_v<Kind, ir::Copy> ||
           std::is_same_v<Kind, ir::Check> || std::is_same_v<Kind, ir::Iteration>)
void AddFields(Key&, const Kind&) {}  // They only say where, or which.

void AddFields(Key& key, const ir::Store& store) {
  const auto& [buffer, rows] = store;
  if (rows) AddFields(key, *rows);
}

void AddFields(Key& key, const ir::Literal& literal) {
  const auto& [bits] = literal;
  key.Add(bits);
}

void AddFields(Key& key, const ir::SymbolicSize& size) {
  const auto& [value] = size;
  key.Add(value);
}

void AddFields(Key& key, const ir::Map& map) {
  const auto& [op, immediates] = map;
  const auto& [first, second, third, fourth] = immediates;
  key.Add(op, first, second, third, fourth);
}

void AddFields(Key& key, const ir::View& view) {
  const auto& [axes, offset] = view;
  key.Add(offset, axes.size());
  for (const auto& [size, stride, reversed] : axes) key.Add(size, stride, reversed);
}

void AddFields(Key& key, const ir::Pad& pad) {
  const auto& [axes] = pad;
  key.Add(axes.size());
  for (const auto& [size, before, after] : axes) key.Add(size, before, after);
}

void AddFields(Key& key, const ir::Concat& concat) {
  const auto& [rows] = concat;
  key.Add(rows);
}

void AddFields(Key& key, const ir::Gather& gather) {
  const auto& [domain] = gather;
  AddFields(key, domain);
}

void AddFields(Key& key, const ir::Scatter& scatter) {
  const auto& [domain, buffer] = scatter;
  AddFields(key, domain);
  key.Add(buffer == kNoBuffer);
}

void AddFields(Key& key, const ir::Reduction& reduction) {
  const auto& [combiner, domain] = reduction;
  key.Add(combiner);
  AddFields(key, domain);
}

void AddFields(Key& key, const ir::Contraction& contraction) {
  // The tiling is the group's config.
  const auto& [batch, m, n, k, operand, result, a_transposed, b_transposed, splits, narrowed, packable,
               has_one_order, tiling, interleaved] = contraction;
  key.Add(batch, m, n, k, operand, result, a_transposed, b_transposed, splits, narrowed, interleaved);
}

void AddFields(Key& key, const ir::Scores& scores) {
  const auto& [shape] = scores;
  AddFields(key, shape);
}

void AddFields(Key& key, const ir::Attend& attend) {
  const auto& [shape, blanks] = attend;
  AddFields(key, shape);
  key.Add(blanks);
}

}  // namespace

void Key::AddWork(const Node& node) {
  const auto& [op, type, count, operands, rounded, alone, rematerialized, tests_overflow, when, phase,
               predicate, origin, varies, from_sizes] = node;
  Add(op.index(), type, count, operands.size(), rounded, tests_overflow, when);
  std::visit([this](const auto& kind) { AddFields(*this, kind); }, op);
}

}  // namespace tosavk::compiler

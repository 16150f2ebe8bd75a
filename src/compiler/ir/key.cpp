#include "compiler/ir/key.h"

namespace tosavk::compiler {

void Key::AddWork(const Node& node) {
  // Taken apart, so that a new field cannot be forgotten here.
  const auto& [kind, type, count, operands, data, bits, cell, expression, view, padding, domain, combiner, c,
               t, rounds, alone, phase, gate, origin] = node;
  Add(kind, type, count, operands.size());
  switch (kind) {
    case Kind::kLiteral: return Add(bits);
    case Kind::kMap:
      Add(rounds, expression.size());
      bytes += expression;
      return;
    case Kind::kView:
      Add(view.offset, view.axes.size());
      for (const auto& [size, stride, reversed] : view.axes) Add(size, stride, reversed);
      return;
    case Kind::kPad:
      Add(padding.size());
      for (const auto& [size, before, after] : padding) Add(size, before, after);
      return;
    case Kind::kContract:
      return Add(c.batch, c.m, c.n, c.k, c.operand, c.result, c.a_transposed, c.b_transposed, t.m, t.n, t.k,
                 t.worker_m, t.worker_n, t.slices, t.splits, t.matrix.m, t.matrix.n, t.matrix.k);
    default: return Add(domain.outer, domain.length, domain.inner, combiner);
  }
}

}  // namespace tosavk::compiler

#include "compiler/emit/row.h"

#include <algorithm>

#include "compiler/cost/registers.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {

RowEmitter::RowEmitter(KernelWriter& writer, Hook& hook, const Domain& domain, const RowLayout& layout,
                       const Index& line, const DeviceCaps& caps)
    : writer_(writer),
      hook_(hook),
      program_(writer.program()),
      domain_(domain),
      layout_(layout),
      keeps_loops_(layout.iterations > 1 && HasFewRegisters(caps)),
      results_(layout.across ? Run({line * layout.width}, layout.width) : Elements{{line}}) {}

void RowEmitter::Reduce(const std::vector<NodeId>& round) {
  std::map<NodeId, Scalars> sums;
  for (const NodeId id : round) {
    for (size_t i = 0; i < results_.size(); ++i) {
      sums[id].push_back(
          {program_[id].type, hook_.code.Declare(ComputeType(program_[id].type), Identity(id))});
    }
  }
  ForEachVector([&](const Elements& elements, int64_t) {
    for (const NodeId id : round) Accumulate(id, elements, sums[id]);
  });
  for (const NodeId id : round) {
    for (Scalar& sum : sums[id])
      sum.code = hook_.code.Declare(ComputeType(sum.type), Format("{}({})", AllReduce(id), sum.code));
    hook_.Bind(id, sums[id]);
  }
}

void RowEmitter::StoreAll(const std::vector<NodeId>& outputs) {
  std::vector<NodeId> full;
  for (const NodeId id : outputs) {
    // After a reshape, a count may equal that of the results only by a guard.
    const Size count = program_[id].count, results = domain_.outer * domain_.inner;
    if (Same(count, results) || (!Same(count, results * domain_.length) && count == results)) {
      hook_.Store(id, results_, "(exists && thread_in_row == 0u)");
    } else {
      full.push_back(id);
    }
  }
  if (full.empty()) return;
  ForEachVector([&](const Elements& elements, int64_t) {
    for (const NodeId id : full) hook_.Store(id, elements, "exists");
  });
}

std::string RowEmitter::Identity(NodeId id) {
  const DType type = AccumulatorOf(program_[id].type);
  return ValueOf(hook_.code, LiteralScalar(type, IdentityOf(program_[id].reduction()->combiner, type)));
}

void RowEmitter::ForEachVector(const std::function<void(const Elements&, int64_t)>& visit) {
  IndexPool& pool = hook_.code.indices;
  const Size vectors = domain_.length / (layout_.across ? 1 : layout_.width);
  if (keeps_loops_) hook_.code.Line("[[dont_unroll]]");
  const Index iteration = layout_.iterations > 1
                              ? hook_.BeginLoop(CeilDiv(vectors, layout_.steps * layout_.threads_per_row))
                              : Index{};
  const Index& result = results_[0].index;
  const Index start =
      pool.Div(result, domain_.inner) * (domain_.length * domain_.inner) + pool.Mod(result, domain_.inner);
  for (int64_t step = 0; step < layout_.steps; ++step) {
    const Index position = (iteration * layout_.steps + step) * layout_.threads_per_row +
                           hook_.Parameter("thread_in_row", layout_.threads_per_row);
    const Element vector = hook_.code.Within({position}, 0, vectors);
    visit(Run({start + vector.index * (layout_.across ? domain_.inner : layout_.width), vector.guard},
              layout_.width),
          step);
  }
  if (layout_.iterations > 1) hook_.EndLoop();
}

void RowEmitter::Accumulate(NodeId id, const Elements& elements, const Scalars& sums) {
  std::string statements;
  for (const std::string& statement : hook_.Accumulate(program_[id], elements, sums))
    statements += " " + statement;
  hook_.code.Line(Format("{}{{{} }}", elements[0].guard.empty() ? "" : Format("if ({}) ", elements[0].guard),
                         statements));
}

// The name of a function that combines a value over the invocations of a line.
std::string RowEmitter::AllReduce(NodeId id) {
  const Node& node = program_[id];
  const Combiner combiner = node.reduction()->combiner;
  std::string name = Format("line_{}_{}", Name(combiner), ComputeType(node.type));
  if (defined_.insert(name).second) {
    // Of two zeros or two NaNs, a maximum takes the one on a certain side.
    const bool commutes = !IsFloat(node.type) || !Selects(combiner);
    writer_.AppendAllReduce(name, ComputeType(node.type), Combine(combiner, "a", "b"), commutes);
  }
  return name;
}

Result<Launch> EmitRow(const EmitContext& context, const Group& group) {
  const Program& program = context.program;
  const Domain& domain = group.domain;
  const Size count = domain.Count();
  const std::vector<std::vector<NodeId>> rounds = ReductionRounds(program, group);
  const auto& config = std::get<RowConfig>(group.config);
  const RowLayout layout = LayOut({domain.outer.Typical(), LongestOf(domain.length),
                                   Same(domain.inner, 1) ? 1 : std::max<int64_t>(domain.inner.Typical(), 2)},
                                  config, context.caps);
  const Size lines = domain.outer * (layout.across ? domain.inner / config.width : 1);
  if (lines > INT32_MAX) return Fail(ErrorCode::kResourceLimit, "an index would not fit in 32 bits");

  KernelWriter writer(context, group);
  const int64_t subgroup = context.caps.subgroup_size;
  const int64_t shuffled = layout.across || subgroup == 0 ? 1 : std::min(layout.threads_per_row, subgroup);
  if (shuffled > 1) writer.UseSubgroups();
  const int64_t lines_per_group = config.invocations / layout.threads_per_row;
  writer.Define("LINES", lines);
  writer.DefineTested("THREADS_PER_ROW", layout.threads_per_row);
  writer.DefineTested("SHUFFLED_THREADS", shuffled);
  writer.Define("THREAD_STRIDE", layout.across ? lines_per_group : 1);
  writer.Define("LINE_STRIDE", layout.across ? 1 : layout.threads_per_row);
  if (layout.threads_per_row > shuffled) {
    writer.Append("shared uint exchange[INVOCATIONS];\n");
    writer.launch.kernel.shared_bytes = 4 * config.invocations;
  }

  Hook hook = writer.NewHook();
  RowEmitter emitter(writer, hook, domain, layout, hook.Parameter("line", lines), context.caps);
  // On a device that is far from full, nothing else hides a second trip to memory.
  constexpr int64_t kFewInvocations = 256;  // For each compute unit.
  if (layout.iterations == 1 &&
      layout.lines * layout.threads_per_row < kFewInvocations * context.caps.compute_units) {
    emitter.ForEachVector([&](const Elements& elements, int64_t) { hook.Prefetch(0, elements, count); });
  }
  for (const std::vector<NodeId>& round : rounds) emitter.Reduce(round);
  emitter.StoreAll(group.outputs);
  writer.Append("void body(uint line, uint thread_in_row, bool exists)", hook);

  writer.launch.kernel.family = program[rounds[0][0]].operands.size() > 1 ? "matvec" : "row";
  writer.launch.kernel.invocations = config.invocations;
  writer.launch.groups = CeilDiv(lines, lines_per_group);
  writer.launch.detail = Format(" {}x{}x{} {}", Print(domain.outer), Print(domain.length),
                                Print(domain.inner), Print(group.config));
  if (layout.iterations > 1) writer.LimitOccupancy();
  return std::move(writer).Finish("row.comp");
}

}  // namespace tosavk::compiler

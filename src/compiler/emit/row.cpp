#include "compiler/emit/row.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/emit/library.h"

namespace tosavk::compiler {
namespace {

int64_t PowerAbove(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }
int64_t PowerBelow(int64_t n) { return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(n))); }

RowShape ShapeRows(const Domain& domain, int64_t width, bool revisits, const DeviceCaps& caps) {
  const int64_t busy = int64_t{caps.compute_units} * 1024,
                most = PowerBelow(std::min(caps.max_invocations, revisits ? 1024U : 256U));
  RowShape shape{.across = domain.inner > 1};
  shape.width = std::gcd(width, shape.across ? domain.inner : domain.length);
  while (shape.across && shape.width > 2 &&
         Product({domain.outer, domain.inner, domain.length}) / shape.width < busy / 4)
    shape.width /= 2;
  shape.lines = domain.outer * (shape.across ? domain.inner / shape.width : 1);
  shape.vectors = domain.length / (shape.across ? 1 : shape.width);
  const int64_t held = caps.small_kernels ? 1 : std::clamp<int64_t>(32 / shape.width, 4, 8);
  const int64_t to_hold = PowerAbove(CeilDiv(shape.vectors, held)),
                to_fill = PowerAbove(CeilDiv(busy, shape.lines));
  if (shape.across) {
    // At least eight lines lie side by side, so that a load takes whole sectors of memory.
    shape.invocations = std::min<int64_t>(most, 256);
    const int64_t wanted =
        std::max({std::min(to_fill, PowerBelow(shape.vectors)), revisits ? to_hold : 1, to_hold / 512});
    shape.parts = std::min(wanted, shape.invocations / std::min<int64_t>(PowerAbove(shape.lines), 8));
  } else {
    const int64_t wanted = std::max(revisits ? to_hold : std::min(to_hold, std::max(to_fill, to_hold / 64)),
                                    std::min<int64_t>(to_fill / 4, 128));
    shape.parts =
        std::min({std::max<int64_t>(wanted, to_fill > 1 ? 32 : 8), PowerAbove(shape.vectors), most});
    shape.invocations = std::max<int64_t>(shape.parts, 128);
  }
  shape.turns = CeilDiv(shape.vectors, shape.parts * held);
  shape.steps = CeilDiv(shape.vectors, shape.parts * shape.turns);
  return shape;
}

}  // namespace

std::vector<std::vector<NodeId>> Phases(const Program& program, const Group& group) {
  std::vector<std::vector<NodeId>> phases;
  std::map<NodeId, size_t> waits;
  for (const NodeId id : group.nodes) {
    size_t phase = 0;
    for (const NodeId operand : program[id].operands) phase = std::max(phase, waits[operand]);
    waits[id] = phase;
    if (program[id].kind != Kind::kReduce) continue;
    phases.resize(std::max(phases.size(), ++waits[id]));
    phases[phase].push_back(id);
  }
  return phases;
}

RowEmitter::RowEmitter(KernelWriter& writer, Hook& hook, const Domain& domain, const RowShape& shape,
                       const Index& line)
    : writer_(writer),
      hook_(hook),
      program_(writer.program()),
      domain_(domain),
      shape_(shape),
      results_(shape.across ? Run({line * shape.width}, shape.width) : Lanes{{line}}) {}

void RowEmitter::Reduce(const std::vector<NodeId>& phase) {
  std::map<NodeId, Scalars> sums;
  for (const NodeId id : phase) {
    for (size_t i = 0; i < results_.size(); ++i) {
      sums[id].push_back(
          {program_[id].type, hook_.code.Declare(ComputeType(program_[id].type), Identity(id))});
    }
  }
  ForEachVector([&](const Lanes& lanes, int64_t) {
    for (const NodeId id : phase) Accumulate(id, lanes, sums[id]);
  });
  for (const NodeId id : phase) {
    for (Scalar& sum : sums[id])
      sum.code = hook_.code.Declare(ComputeType(sum.type), Format("{}({})", AcrossParts(id), sum.code));
    hook_.Bind(id, sums[id]);
  }
}

void RowEmitter::StoreAll(const std::vector<NodeId>& outputs) {
  const auto store = [&](NodeId id, Lanes lanes, const std::string& guard) {
    const Scalars values = hook_.Evaluate(id, lanes);
    for (Lane& lane : lanes) lane.guard = hook_.code.Both(lane.guard, guard);
    writer_.access().Store(hook_.code, TensorOf(program_, id), lanes, values);
  };
  std::vector<NodeId> full;
  for (const NodeId id : outputs) {
    if (program_[id].count == domain_.outer * domain_.inner) {
      store(id, results_, "(exists && part == 0u)");
    } else {
      full.push_back(id);
    }
  }
  if (full.empty()) return;
  ForEachVector([&](const Lanes& lanes, int64_t) {
    for (const NodeId id : full) store(id, lanes, "exists");
  });
}

std::string RowEmitter::Identity(NodeId id) {
  const DType type = AccumulatorOf(program_[id].type);
  return ValueOf(hook_.code, LiteralScalar(type, IdentityOf(program_[id].combiner, type)));
}

void RowEmitter::ForEachVector(const std::function<void(const Lanes&, int64_t)>& visit) {
  IndexPool& pool = hook_.code.indices;
  const Index turn = shape_.turns > 1 ? hook_.BeginLoop(shape_.turns) : Index{};
  const Index& result = results_[0].index;
  const Index start =
      pool.Div(result, domain_.inner) * (domain_.length * domain_.inner) + pool.Mod(result, domain_.inner);
  for (int64_t step = 0; step < shape_.steps; ++step) {
    const Index position =
        (turn * shape_.steps + step) * shape_.parts + hook_.Parameter("part", shape_.parts);
    const Lane vector = hook_.code.Within({position}, 0, shape_.vectors);
    visit(Run({start + vector.index * (shape_.across ? domain_.inner : shape_.width), vector.guard},
              shape_.width),
          step);
  }
  if (shape_.turns > 1) hook_.EndLoop();
}

void RowEmitter::Accumulate(NodeId id, const Lanes& lanes, const Scalars& sums) {
  const Node& node = program_[id];
  const Scalars terms = hook_.Terms(node, lanes);
  std::string statements;
  for (size_t i = 0; i < terms.size(); ++i) {
    const std::string& sum = sums[i % sums.size()].code;
    statements += Format(" {} = {};", sum, Combine(node.combiner, node.type, sum, terms[i].code));
  }
  hook_.code.Line(
      Format("{}{{{} }}", lanes[0].guard.empty() ? "" : Format("if ({}) ", lanes[0].guard), statements));
}

// The name of a function that combines a value over the invocations of a line.
std::string RowEmitter::AcrossParts(NodeId id) {
  const Node& node = program_[id];
  std::string name = Format("line_{}_{}", Name(node.combiner), ComputeType(node.type));
  if (defined_.insert(name).second) {
    writer_.Append(Format("#define ACROSS_PARTS {}\n#define VALUE {}\n#define COMBINE(a, b) {}\n{}", name,
                          ComputeType(node.type), Combine(node.combiner, node.type, "a", "b"),
                          KernelFile("across_parts.comp")));
  }
  return name;
}

Result<Launch> EmitRow(const EmitContext& context, const Group& group) {
  const Program& program = context.program;
  const Domain& domain = group.domain;
  const int64_t count = Product({domain.outer, domain.length, domain.inner});
  const std::vector<std::vector<NodeId>> phases = Phases(program, group);
  const bool revisits = phases.size() > 1 || std::ranges::any_of(group.outputs, [&](NodeId id) {
                          return program[id].count == count;
                        });
  const RowShape shape = ShapeRows(domain, VectorWidth(program, group, count), revisits, context.caps);
  if (shape.lines > INT32_MAX) return Fail(ErrorCode::kResourceLimit, "an index would not fit in 32 bits");

  KernelWriter writer(context, group);
  const int64_t subgroup = context.caps.subgroup_size;
  const int64_t shuffled = shape.across || subgroup == 0 ? 1 : std::min(shape.parts, subgroup);
  if (shuffled > 1) writer.UseSubgroups();
  const int64_t lines_per_group = shape.invocations / shape.parts;
  writer.Define("LINES", shape.lines);
  writer.DefineTested("PARTS", shape.parts);
  writer.DefineTested("SHUFFLED_PARTS", shuffled);
  writer.Define("PART_STRIDE", shape.across ? lines_per_group : 1);
  writer.Define("LINE_STRIDE", shape.across ? 1 : shape.parts);
  if (shape.parts > shuffled) {
    writer.Append("shared uint exchange[INVOCATIONS];\n");
    writer.launch.kernel.shared_bytes = 4 * shape.invocations;
  }

  Hook hook = writer.NewHook();
  RowEmitter emitter(writer, hook, domain, shape, hook.Parameter("line", shape.lines));
  // On a device that is far from full, nothing else hides a second trip to memory.
  if (shape.turns == 1 && shape.lines * shape.parts < int64_t{context.caps.compute_units} * 256) {
    emitter.ForEachVector([&](const Lanes& lanes, int64_t) { hook.Prefetch(0, lanes, count); });
  }
  for (const std::vector<NodeId>& phase : phases) emitter.Reduce(phase);
  emitter.StoreAll(group.outputs);
  writer.Append("void body(uint line, uint part, bool exists)", hook);

  writer.launch.kernel.family = program[phases[0][0]].operands.size() > 1 ? "matvec" : "row";
  writer.launch.kernel.invocations = shape.invocations;
  writer.launch.groups = CeilDiv(shape.lines, lines_per_group);
  writer.launch.detail = Format(" {}x{}x{}", domain.outer, domain.length, domain.inner);
  return std::move(writer).Finish("row.comp");
}

}  // namespace tosavk::compiler

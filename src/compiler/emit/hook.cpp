#include "compiler/emit/hook.h"

#include <algorithm>
#include <future>
#include <ranges>

#include "base/result.h"
#include "compiler/emit/bytes.h"
#include "compiler/emit/source_index.h"

namespace tosavk::compiler {
namespace {

// A kernel may chain thousands of nodes, and a thread may have only 512 KiB of stack. So the evaluation moves
// to a new thread's stack after this many levels, each of which takes about 1 KiB.
constexpr size_t kLevelsPerStack = 128;

// An invocation's windows lie along the last axis of their view but one. If that runs down the image, they
// share the loads of a column of taps, and none of a row.
bool TakesColumns(const Node& windows, int64_t per_iteration) {
  const View* view = windows.If<View>();
  if (!view || view->axes.size() < 4) return false;
  const View::Axis &down = view->axes[0], &patch = view->axes[view->axes.size() - 2];
  return Same(down.size, per_iteration) && !down.Repeats() && patch.stride.Typical() >= down.stride.Typical();
}

}  // namespace

std::string Combine(Combiner combiner, std::string_view a, std::string_view b) {
  switch (combiner) {
    case Combiner::kSum: return Format("op_add({}, {})", a, b);
    case Combiner::kProduct: return Format("op_mul({}, {})", a, b);
    case Combiner::kMax:
    case Combiner::kMaxNumber:
      return Format("op_maximum({}, {}, {})", a, b, combiner == Combiner::kMaxNumber);
    case Combiner::kMin:
    case Combiner::kMinNumber:
      return Format("op_minimum({}, {}, {})", a, b, combiner == Combiner::kMinNumber);
    case Combiner::kAll: return Format("{} && {}", a, b);
    case Combiner::kAny: return Format("{} || {}", a, b);
  }
  return {};
}

Index Clamped(Code& code, const Scalar& index, const Size& extent) {
  const std::string name =
      code.Let("uint", Format("min(uint({}), {})", ValueOf(code, index), code.Print(extent - 1)));
  return code.indices.Variable(name, extent);
}

Index Hook::BeginLoop(const Size& iterations) {
  known_.emplace_back();
  return code.BeginLoop(iterations);
}

void Hook::EndLoop() {
  known_.pop_back();
  code.EndLoop();
}

void Hook::Prefetch(NodeId first, const Elements& elements, const Size& count) {
  std::set<NodeId> waiting;
  for (const NodeId id : group_.nodes) {
    if (id < first) continue;
    const Node& node = program_[id];
    const auto waits = [&](NodeId operand) { return waiting.contains(operand); };
    if (!node.Is<ir::Reduce>() && !node.product() && std::ranges::none_of(node.operands, waits)) continue;
    waiting.insert(id);
    if (!node.Is<ir::Map>() || !Same(node.count, count)) continue;
    for (const NodeId operand : node.operands) {
      if (!waits(operand)) LoadOnly(operand, elements);
    }
  }
}

// Arithmetic would wait for the data, so it is left for later.
void Hook::LoadOnly(NodeId id, const Elements& elements) {
  const Node& node = program_[id];
  if (group_.Reads(id) || (node.Is<View>() && group_.Reads(node.operands[0]))) {
    Evaluate(id, elements);
  } else if (node.Is<ir::Map>()) {
    for (const NodeId operand : node.operands) {
      if (!program_[operand].Is<ir::Map>() || group_.Reads(operand)) LoadOnly(operand, elements);
    }
  }
}

std::string Hook::EffectGuard(const Elements& elements, size_t i) {
  if (effect_guards_.empty()) return elements[i].guard;
  return code.Both(effect_guards_[i * effect_guards_.size() / elements.size()], elements[i].guard);
}

void Hook::Store(NodeId id, const Elements& elements, const std::string& guard) {
  const Node& node = program_[id];
  if (node.Is<ir::Scatter>() && node.WritesBuffer()) return Scatter(id, elements, guard);
  const std::optional<Domain> rows = node.Is<ir::Store>() ? node.As<ir::Store>().rows : std::nullopt;
  Elements stored = rows ? LookUp(*rows, node.operands[1], elements) : elements;
  for (size_t i = 0; i < elements.size(); ++i) stored[i].guard = EffectGuard(elements, i);
  const Scalars values = Evaluate(id, elements);
  for (Element& element : stored) element.guard = code.Both(element.guard, guard);
  if (node.Is<ir::Check>()) return Report(id, stored, values);
  const bool may_repeat = rows && !Same(program_[node.operands[1]].count, rows->outer);
  access_.Store(code, TensorOf(program_, id), stored, values, /*contended=*/may_repeat);
}

void Hook::Scatter(NodeId id, const Elements& elements, const std::string& guard) {
  const Node& node = program_[id];
  Elements targets = LookUp(node.As<ir::Scatter>().domain, node.operands[1], elements);
  const Scalars updates = Evaluate(node.operands[2], elements);
  // An infinity in a variable would spoil later runs.
  const std::string allowed = code.Both(guard, tests_overflow_ ? "!fp16_overflowed()" : "");
  for (Element& target : targets) target.guard = code.Both(target.guard, allowed);
  access_.Store(code, TensorOf(program_, id), targets, updates, /*contended=*/true);
}

void Hook::Report(NodeId check, const Elements& elements, const Scalars& fails) {
  std::string any = "false";
  for (size_t i = 0; i < elements.size(); ++i) any += " || " + code.Both(elements[i].guard, fails[i].code);
  const size_t place = slices_.size() + iterates_ + (std::ranges::find(checks_, check) - checks_.begin());
  code.Line(Format("if ({}) atomicMax({}, OFFSET({}));", any, access_.Status(/*writes=*/true), place));
}

// An element that does not exist holds what the maps made of padding, which may well be too large.
void Hook::TestOverflow(const Elements& elements, const Scalars& values) {
  std::map<std::string, std::vector<std::string>> by_guard;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (values[i].form == Scalar::Form::kValue) by_guard[EffectGuard(elements, i)].push_back(values[i].code);
  }
  for (const auto& [guard, tested] : by_guard) {
    std::string notes;
    for (const std::string& value : tested) notes += Format(" note_fp16({});", value);

    code.Line(Format("{}{{{} }}", guard.empty() ? "" : Format("if ({}) ", guard), notes));
    tests_overflow_ = true;
  }
}

Scalars Hook::Evaluate(NodeId id, const Elements& elements, const std::string& fill) {
  auto key = std::tuple(id, elements, fill);
  for (const auto& scope : known_) {
    if (const auto entry = scope.find(key); entry != scope.end()) return entry->second;
  }
  const auto compute = [&] { return Compute(id, elements, fill); };
  Scalars scalars = ++depth_ % kLevelsPerStack ? compute() : std::async(std::launch::async, compute).get();
  --depth_;
  if (program_[id].tests_overflow && !group_.Reads(id)) TestOverflow(elements, scalars);
  for (Scalar& scalar : scalars) {
    if (program_[id].rounded && scalar.form == Scalar::Form::kValue) scalar.form = Scalar::Form::kUnrounded;
  }
  known_.back().emplace(std::move(key), scalars);
  return scalars;
}

Scalars Hook::EvaluateOr(NodeId id, const Elements& elements, const Scalars& fill) {
  // A load can give the fill itself. A select after it would wait for the data, which a prefetch
  // must not do.
  const bool repeated = fill[0].form == Scalar::Form::kRepeated && fill[0].code.starts_with("0x");
  Scalars scalars = Evaluate(id, elements, repeated ? fill[0].code : "0x0u");
  for (size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].guard.empty() || (repeated && scalars[i].masked == fill[0].code)) continue;
    scalars[i] = Select(code, elements[i].guard, scalars[i], fill[i % fill.size()]);
    if (repeated && scalars[i].IsBits()) scalars[i].masked = fill[0].code;
  }
  return scalars;
}

Scalars Hook::Compute(NodeId id, const Elements& elements, const std::string& fill) {
  const Node& node = program_[id];
  if (group_.Reads(id)) return access_.Load(code, TensorOf(program_, id), node.type, elements, fill);
  Scalars scalars;
  if (const auto entry = bound_.find(id); entry != bound_.end()) {
    for (size_t i = 0; i < elements.size(); ++i) scalars.push_back(entry->second[i % entry->second.size()]);
    return scalars;
  }
  if (const auto entry = looked_up_.find(id); entry != looked_up_.end()) {
    for (const Element& element : elements) scalars.push_back(entry->second(element.index));
    return scalars;
  }
  if (const auto* literal = node.If<ir::Literal>())
    return Scalars(elements.size(), LiteralScalar(node.type, literal->bits));
  if (node.Is<ir::Iota>()) {
    for (const Element& element : elements)
      scalars.push_back({node.type, Format("int({})", code.Print(element.index))});
    return scalars;
  }
  if (const auto* size = node.If<ir::SymbolicSize>())
    return Scalars(elements.size(), {node.type, Format("int({})", code.Print(size->value))});
  if (node.Is<ir::Iteration>())
    return Scalars(elements.size(), {node.type, Format("int(OFFSET({}))", slices_.size())});
  if (node.Is<View, ir::Gather>()) return Evaluate(node.operands[0], SourcesOf(id, elements), fill);
  if (node.Is<ir::Map>()) return Map(node, elements);
  if (node.Is<ir::Pad>()) return Pad(node, elements);
  if (node.Is<ir::Concat>()) return Concat(node, elements);

  if (node.Is<ir::SerialReduce>()) return SerialReduce(node, elements);
  // A copy, a store or a check; and a scatter, before its updates.
  return Evaluate(node.operands[0], elements, fill);
}

Elements Hook::SourcesOf(NodeId id, const Elements& elements) {
  const Node& node = program_[id];
  if (const auto* gather = node.If<ir::Gather>()) return LookUp(gather->domain, node.operands[1], elements);
  const Index offset = OffsetOf(id);
  const Mirror mirror = [&](const Index& coordinate, const Size& size) {
    const std::string last = code.Print(size - 1);
    return code.indices.Variable(code.Let("uint", Format("{} - {}", last, code.Print(coordinate))), size);
  };
  Elements sources;
  for (const Element& element : elements)
    sources.push_back(
        {offset + SourceInView(code.indices, node.As<View>(), element.index, mirror), element.guard});
  return sources;
}

Index Hook::OffsetOf(NodeId view) {
  const auto slice = std::ranges::find(slices_, view, &MovingSlice::view);
  if (slice == slices_.end()) return Index() + program_[view].As<View>().offset;
  return Parameter(Format("OFFSET({})", slice - slices_.begin()), slice->count) * slice->step + slice->first;
}

Scalars Hook::Map(const Node& node, const Elements& elements) {
  const auto& map = node.As<ir::Map>();
  const std::string_view glsl = Info(map.op).glsl;
  std::vector<Scalars> operands;
  for (const NodeId operand : node.operands) operands.push_back(Evaluate(operand, elements));
  Scalars scalars;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (map.op == ScalarOp::kSelect) {
      scalars.push_back(Select(code, operands[0][i].code, operands[1][i], operands[2][i]));
      continue;
    }
    if (std::optional<Scalar> byte = MapByte(code, map.op, operands.front()[i], operands.back()[i])) {
      scalars.push_back(std::move(*byte));
      continue;
    }
    std::string text;
    for (auto c = glsl.begin(); c != glsl.end(); ++c) {
      if (*c == '$') {
        text += ValueOf(code, operands[*++c - '0'][i]);
      } else if (*c == '#') {
        text += std::to_string(map.immediates[*++c - '0']);
      } else {
        text += *c;
      }
    }
    scalars.push_back({node.type, code.Let(ComputeType(node.type), text)});
  }
  return scalars;
}

Scalars Hook::Pad(const Node& node, const Elements& elements) {
  Elements sources;
  for (const Element& element : elements) {
    Element source{{}, element.guard};
    Size step = 1, stride = 1;
    for (const PadAxis& axis : std::views::reverse(node.As<ir::Pad>().axes)) {
      const Index coordinate = code.indices.Mod(code.indices.Div(element.index, step), axis.Padded());
      const Element inside = code.Within({coordinate, source.guard}, axis.before, axis.size);
      source = {source.index + inside.index * stride, inside.guard};
      step *= axis.Padded();
      stride *= axis.size;
    }
    sources.push_back(std::move(source));
  }
  return EvaluateOr(node.operands[0], sources, Evaluate(node.operands[1], {Element{}}));
}

Scalars Hook::Concat(const Node& node, const Elements& elements) {
  const Size rows = node.As<ir::Concat>().rows, row = node.count / rows;
  Scalars scalars;
  Size first = 0;
  for (const NodeId operand : node.operands) {
    const Size size = program_[operand].count / rows;
    Elements sources;
    for (const Element& element : elements) {
      const Element inside = code.Within({code.indices.Mod(element.index, row), element.guard}, first, size);
      sources.push_back({code.indices.Div(element.index, row) * size + inside.index, inside.guard});
    }
    Scalars values = Evaluate(operand, sources);
    for (size_t i = 0; i < scalars.size(); ++i) {
      if (sources[i].guard == elements[i].guard) continue;
      values[i] =
          sources[i].guard == "false" ? scalars[i] : Select(code, sources[i].guard, values[i], scalars[i]);
    }
    scalars = std::move(values);
    first += size;
  }
  for (Scalar& scalar : scalars) scalar.masked.clear();
  return scalars;
}

Elements Hook::LookUp(const Domain& domain, NodeId indices, const Elements& elements) {
  const auto [outer, length, inner] = domain;
  Elements sources;
  for (const Element& element : elements)
    sources.push_back({code.indices.Div(element.index, inner), element.guard});
  const Scalars rows = Evaluate(indices, sources);
  for (size_t i = 0; i < elements.size(); ++i) {
    const Index batch = code.indices.Div(elements[i].index, program_[indices].count / outer * inner);
    sources[i].index = (batch * length + Clamped(code, rows[i], length)) * inner +
                       code.indices.Mod(elements[i].index, inner);
  }
  return sources;
}

std::vector<std::string> Hook::Accumulate(const Node& node, const Elements& elements, const Scalars& results,
                                          bool start) {
  const Scalars terms = Evaluate(node.operands[0], elements);
  const Scalars factors = node.operands.size() > 1 ? Evaluate(node.operands[1], elements) : Scalars();
  std::vector<std::string> statements;
  for (size_t i = 0; i < terms.size(); ++i) {
    const std::string &result = results[i % results.size()].code, term = ValueOf(code, terms[i]);
    const std::string next = !factors.empty()
                                 ? Format("add_product({}, {}, {})", result, term, ValueOf(code, factors[i]))
                             : start ? term
                                     : Combine(node.reduction()->combiner, result, term);
    statements.push_back(Format("{} = {};", result, next));
  }
  return statements;
}

Scalars Hook::SerialReduce(const Node& node, const Elements& elements) {
  const auto [combiner, domain] = *node.reduction();
  const Size inner = domain.inner;
  const int64_t length = domain.length.Pin();
  const DType type = AccumulatorOf(node.type);
  const int64_t per_iteration = TermsPerIteration(length);
  const std::string identity = ValueOf(code, LiteralScalar(type, IdentityOf(combiner, type)));
  Scalars results;
  for (size_t i = 0; i < elements.size(); ++i)
    results.push_back({node.type, code.Declare(ComputeType(type), identity)});

  const bool loops = per_iteration < length;
  const int64_t iterations = length / per_iteration,
                apart = loops && TakesColumns(program_[node.operands[0]], per_iteration) ? iterations : 1;
  const Index first = loops ? BeginLoop(iterations) * (apart == 1 ? per_iteration : 1) : Index{};
  std::vector<Elements> taps(per_iteration);
  for (int64_t step = 0; step < per_iteration; ++step) {
    const Index term = first + step * apart;
    for (const Element& element : elements)
      taps[step].push_back({SourceOfTerm(code.indices, length, inner, element.index, term), element.guard});
  }
  if (loops) {
    for (const NodeId operand : std::views::reverse(node.operands)) {
      for (const Elements& tap : taps) Evaluate(operand, tap);
    }
    // In a loop, NVIDIA's compiler sinks each load to its use, and so waits for memory at each tap. It moves
    // none past this.
    code.Line("FENCE_LOADS();");
  }
  for (int64_t step = 0; step < per_iteration; ++step) {
    for (const std::string& statement : Accumulate(node, taps[step], results, !loops && step == 0))
      code.Line(statement);
  }
  if (loops) EndLoop();
  return results;
}

}  // namespace tosavk::compiler

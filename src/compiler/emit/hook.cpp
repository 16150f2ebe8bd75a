#include "compiler/emit/hook.h"

#include <algorithm>
#include <ranges>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

// An invocation's windows lie along the last axis of their view but one. If that runs down the image, they
// share the loads of a column of taps, and none of a row.
bool TakesColumns(const Node& windows, int64_t per_turn) {
  const View* view = windows.If<View>();
  if (!view || view->axes.size() < 4) return false;
  const View::Axis &down = view->axes[0], &patch = view->axes[view->axes.size() - 2];
  return down.size == per_turn && down.stride > 0 && patch.stride >= down.stride;
}

// In size. As a tree, so that the comparisons need not wait for each other.
std::string LargestOf(std::vector<std::string> values) {
  for (std::string& value : values) value = Format("abs({})", value);
  for (size_t i = 0; i + 1 < values.size(); i += 2)
    values.push_back(Format("max({}, {})", values[i], values[i + 1]));
  return values.back();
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

Index Clamped(Code& code, const Scalar& index, int64_t extent) {
  const std::string name = code.Let("uint", Format("min(uint({}), {}u)", ValueOf(code, index), extent - 1));
  return code.indices.Variable(name, extent);
}

Index Hook::BeginLoop(int64_t turns) {
  known_.emplace_back();
  return code.BeginLoop(turns);
}

void Hook::EndLoop() {
  known_.pop_back();
  code.EndLoop();
}

void Hook::Prefetch(NodeId first, const Lanes& lanes, int64_t count) {
  std::set<NodeId> waiting;
  for (const NodeId id : group_.nodes) {
    if (id < first) continue;
    const Node& node = program_[id];
    const auto waits = [&](NodeId operand) { return waiting.contains(operand); };
    if (!node.Is<ir::Reduce>() && !node.product() && std::ranges::none_of(node.operands, waits)) continue;
    waiting.insert(id);
    if (!node.Is<ir::Map>() || node.count != count) continue;
    for (const NodeId operand : node.operands) {
      if (!waits(operand)) LoadOnly(operand, lanes);
    }
  }
}

// Arithmetic would wait for the data, so it is left for later.
void Hook::LoadOnly(NodeId id, const Lanes& lanes) {
  const Node& node = program_[id];
  if (group_.Reads(id) || (node.Is<View>() && group_.Reads(node.operands[0]))) {
    Evaluate(id, lanes);
  } else if (node.Is<ir::Map>()) {
    for (const NodeId operand : node.operands) {
      if (!program_[operand].Is<ir::Map>() || group_.Reads(operand)) LoadOnly(operand, lanes);
    }
  }
}

std::string Hook::EffectGuard(const Lanes& lanes, size_t i) {
  if (effect_guards_.empty()) return lanes[i].guard;
  return code.Both(effect_guards_[i * effect_guards_.size() / lanes.size()], lanes[i].guard);
}

void Hook::Store(NodeId id, const Lanes& lanes, const std::string& guard) {
  Lanes stored = lanes;
  for (size_t i = 0; i < lanes.size(); ++i) stored[i].guard = EffectGuard(lanes, i);
  const Scalars values = Evaluate(id, lanes);
  for (Lane& lane : stored) lane.guard = code.Both(lane.guard, guard);
  if (program_[id].Is<ir::Check>()) return Report(id, stored, values);
  access_.Store(code, TensorOf(program_, id), stored, values);
}

void Hook::Report(NodeId check, const Lanes& lanes, const Scalars& fails) {
  std::string any = "false";
  for (size_t i = 0; i < lanes.size(); ++i) any += " || " + code.Both(lanes[i].guard, fails[i].code);
  const size_t place = slices_.size() + (std::ranges::find(checks_, check) - checks_.begin());
  code.Line(Format("if ({}) atomicMax({}, OFFSET({}));", any, access_.Status(/*writes=*/true), place));
}

// A lane that does not exist holds what the maps made of padding, which may well be too large.
void Hook::TestOverflow(OverflowTest test, const Lanes& lanes, const Scalars& values) {
  std::map<std::string, std::vector<std::string>> by_guard;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (values[i].form == Scalar::Form::kValue) by_guard[EffectGuard(lanes, i)].push_back(values[i].code);
  }
  for (auto& [guard, tested] : by_guard) {
    if (test == OverflowTest::kLargest) tested = {LargestOf(std::move(tested))};
    std::string notes;
    for (const std::string& value : tested) notes += Format(" note_fp16({});", value);
    code.Line(Format("{}{{{} }}", guard.empty() ? "" : Format("if ({}) ", guard), notes));
    tests_overflow_ = true;
  }
}

Scalars Hook::Evaluate(NodeId id, const Lanes& lanes, const std::string& fill) {
  auto key = std::tuple(id, lanes, fill);
  for (const auto& scope : known_) {
    if (const auto entry = scope.find(key); entry != scope.end()) return entry->second;
  }
  Scalars scalars = Compute(id, lanes, fill);
  if (const OverflowTest test = program_[id].overflow; test != OverflowTest::kNone && !group_.Reads(id))
    TestOverflow(test, lanes, scalars);
  for (Scalar& scalar : scalars) {
    if (program_[id].rounded && scalar.form == Scalar::Form::kValue) scalar.form = Scalar::Form::kUnrounded;
  }
  known_.back().emplace(std::move(key), scalars);
  return scalars;
}

Scalars Hook::EvaluateOr(NodeId id, const Lanes& lanes, const Scalars& fill) {
  // A load can give the fill itself. A select after it would wait for the data, which a prefetch
  // must not do.
  const bool repeated = fill[0].form == Scalar::Form::kRepeated && fill[0].code.starts_with("0x");
  Scalars scalars = Evaluate(id, lanes, repeated ? fill[0].code : "0x0u");
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].guard.empty() || (repeated && scalars[i].masked == fill[0].code)) continue;
    scalars[i] = Select(code, lanes[i].guard, scalars[i], fill[i % fill.size()]);
    if (repeated && scalars[i].IsBits()) scalars[i].masked = fill[0].code;
  }
  return scalars;
}

Scalars Hook::Compute(NodeId id, const Lanes& lanes, const std::string& fill) {
  const Node& node = program_[id];
  if (group_.Reads(id)) return access_.Load(code, TensorOf(program_, id), node.type, lanes, fill);
  Scalars scalars;
  if (const auto entry = bound_.find(id); entry != bound_.end()) {
    for (size_t i = 0; i < lanes.size(); ++i) scalars.push_back(entry->second[i % entry->second.size()]);
    return scalars;
  }
  if (const auto* literal = node.If<ir::Literal>())
    return Scalars(lanes.size(), LiteralScalar(node.type, literal->bits));
  if (node.Is<ir::Iota>()) {
    for (const Lane& lane : lanes) scalars.push_back({node.type, Format("int({})", code.Print(lane.index))});
    return scalars;
  }
  if (const View* view = node.If<View>()) {
    const Index offset = OffsetOf(id);
    Lanes sources;
    for (const Lane& lane : lanes) sources.push_back({offset + Through(*view, lane.index), lane.guard});
    return Evaluate(node.operands[0], sources, fill);
  }
  if (node.Is<ir::Map>()) return Map(node, lanes);
  if (node.Is<ir::Pad>()) return Pad(node, lanes);
  if (node.Is<ir::Concat>()) return Concat(node, lanes);
  if (node.Is<ir::Gather>()) return Gather(node, lanes, fill);
  if (node.Is<ir::Fold>()) return Fold(node, lanes);
  // A copy, a store or a check; and a scatter, before its updates.
  return Evaluate(node.operands[0], lanes, fill);
}

Index Hook::OffsetOf(NodeId view) {
  const auto slice = std::ranges::find(slices_, view, &MovingSlice::view);
  if (slice == slices_.end()) return {.constant = program_[view].As<View>().offset};
  return Parameter(Format("OFFSET({})", slice - slices_.begin()), slice->count) * slice->step + slice->first;
}

Index Hook::Through(const View& view, const Index& index) {
  Index result;
  int64_t step = 1;
  for (const View::Axis& axis : std::views::reverse(view.axes)) {
    Index coordinate = code.indices.Mod(code.indices.Div(index, step), axis.size);
    if (axis.reversed) {
      coordinate = code.indices.Variable(
          code.Let("uint", Format("{}u - {}", axis.size - 1, code.Print(coordinate))), axis.size);
    }
    result = result + coordinate * axis.stride;
    step *= axis.size;
  }
  return result;
}

Scalars Hook::Map(const Node& node, const Lanes& lanes) {
  const auto& map = node.As<ir::Map>();
  const std::string_view glsl = Info(map.op).glsl;
  std::vector<Scalars> operands;
  for (const NodeId operand : node.operands) operands.push_back(Evaluate(operand, lanes));
  Scalars scalars;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (map.op == ScalarOp::kSelect) {
      scalars.push_back(Select(code, operands[0][i].code, operands[1][i], operands[2][i]));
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

Scalars Hook::Pad(const Node& node, const Lanes& lanes) {
  Lanes sources;
  for (const Lane& lane : lanes) {
    Lane source{{}, lane.guard};
    int64_t step = 1, stride = 1;
    for (const PadAxis& axis : std::views::reverse(node.As<ir::Pad>().axes)) {
      const Index coordinate = code.indices.Mod(code.indices.Div(lane.index, step), axis.Padded());
      const Lane inside = code.Within({coordinate, source.guard}, axis.before, axis.size);
      source = {source.index + inside.index * stride, inside.guard};
      step *= axis.Padded();
      stride *= axis.size;
    }
    sources.push_back(std::move(source));
  }
  return EvaluateOr(node.operands[0], sources, Evaluate(node.operands[1], {Lane{}}));
}

Scalars Hook::Concat(const Node& node, const Lanes& lanes) {
  const int64_t rows = node.As<ir::Concat>().rows, row = node.count / rows;
  Scalars scalars;
  int64_t first = 0;
  for (const NodeId piece : node.operands) {
    const int64_t size = program_[piece].count / rows;
    Lanes sources;
    for (const Lane& lane : lanes) {
      const Lane inside = code.Within({code.indices.Mod(lane.index, row), lane.guard}, first, size);
      sources.push_back({code.indices.Div(lane.index, row) * size + inside.index, inside.guard});
    }
    Scalars values = Evaluate(piece, sources);
    for (size_t i = 0; i < scalars.size(); ++i) {
      if (!sources[i].guard.empty()) values[i] = Select(code, sources[i].guard, values[i], scalars[i]);
    }
    scalars = std::move(values);
    first += size;
  }
  for (Scalar& scalar : scalars) scalar.masked.clear();
  return scalars;
}

Scalars Hook::Gather(const Node& node, const Lanes& lanes, const std::string& fill) {
  const auto [outer, length, inner] = node.As<ir::Gather>().domain;
  Lanes sources;
  for (const Lane& lane : lanes) sources.push_back({code.indices.Div(lane.index, inner), lane.guard});
  const Scalars rows = Evaluate(node.operands[1], sources);
  for (size_t i = 0; i < lanes.size(); ++i) {
    const Index batch = code.indices.Div(lanes[i].index, node.count / outer);
    sources[i].index =
        (batch * length + Clamped(code, rows[i], length)) * inner + code.indices.Mod(lanes[i].index, inner);
  }
  return Evaluate(node.operands[0], sources, fill);
}

std::vector<std::string> Hook::Accumulate(const Node& node, const Lanes& lanes, const Scalars& results,
                                          bool start) {
  const Scalars terms = Evaluate(node.operands[0], lanes);
  const Scalars factors = node.operands.size() > 1 ? Evaluate(node.operands[1], lanes) : Scalars();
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

Scalars Hook::Fold(const Node& node, const Lanes& lanes) {
  const auto [combiner, domain] = *node.reduction();
  const auto [outer, length, inner] = domain;
  const DType type = AccumulatorOf(node.type);
  const int64_t per_turn = TermsPerTurn(length);
  const std::string identity = ValueOf(code, LiteralScalar(type, IdentityOf(combiner, type)));
  Scalars results;
  for (size_t i = 0; i < lanes.size(); ++i)
    results.push_back({node.type, code.Declare(ComputeType(type), identity)});

  const bool loops = per_turn < length;
  const int64_t turns = length / per_turn,
                apart = loops && TakesColumns(program_[node.operands[0]], per_turn) ? turns : 1;
  const Index first = loops ? BeginLoop(turns) * (apart == 1 ? per_turn : 1) : Index{};
  std::vector<Lanes> taps(per_turn);
  for (int64_t step = 0; step < per_turn; ++step) {
    for (const Lane& lane : lanes) {
      const Index line = code.indices.Div(lane.index, inner) * length + first + step * apart;
      taps[step].push_back({line * inner + code.indices.Mod(lane.index, inner), lane.guard});
    }
  }
  if (loops) {
    for (const NodeId operand : std::views::reverse(node.operands)) {
      for (const Lanes& tap : taps) Evaluate(operand, tap);
    }
    // In a loop, NVIDIA's compiler sinks each load to its use, and so waits for memory at each tap. It moves
    // none past this.
    code.Line("FENCE_LOADS();");
  }
  for (int64_t step = 0; step < per_turn; ++step) {
    for (const std::string& statement : Accumulate(node, taps[step], results, !loops && step == 0))
      code.Line(statement);
  }
  if (loops) EndLoop();
  return results;
}

}  // namespace tosavk::compiler

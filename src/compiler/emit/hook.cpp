#include "compiler/emit/hook.h"

#include <algorithm>
#include <ranges>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kTermsPerTurn = 8;

int64_t TermsPerTurn(int64_t length) {
  if (length <= kLongestUnrolledFold) return length;
  int64_t terms = kTermsPerTurn;
  while (length % terms != 0) --terms;
  return terms;
}

}  // namespace

std::string Combine(Combiner combiner, DType type, std::string_view a, std::string_view b) {
  switch (combiner) {
    case Combiner::kSum:
      return type == DType::kInt48 ? Format("add64({}, {})", a, b) : Format("{} + {}", a, b);
    case Combiner::kProduct: return Format("{} * {}", a, b);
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
    if (node.kind != Kind::kContract && node.kind != Kind::kReduce &&
        std::ranges::none_of(node.operands, waits))
      continue;
    waiting.insert(id);
    if (node.kind != Kind::kMap || node.count != count) continue;
    for (const NodeId operand : node.operands) {
      if (!waits(operand)) LoadOnly(operand, lanes);
    }
  }
}

// Arithmetic would wait for the data, so it is left for later.
void Hook::LoadOnly(NodeId id, const Lanes& lanes) {
  const Node& node = program_[id];
  const auto is_input = [&](NodeId value) { return std::ranges::binary_search(group_.inputs, value); };
  if (is_input(id) || (node.kind == Kind::kView && is_input(node.operands[0]))) {
    Evaluate(id, lanes);
  } else if (node.kind == Kind::kMap) {
    for (const NodeId operand : node.operands) {
      if (program_[operand].kind != Kind::kMap || is_input(operand)) LoadOnly(operand, lanes);
    }
  }
}

void Hook::Store(NodeId id, const Lanes& lanes) {
  access_.Store(code, TensorOf(program_, id), lanes, Evaluate(id, lanes));
}

Scalars Hook::Evaluate(NodeId id, const Lanes& lanes, const std::string& fill) {
  auto key = std::tuple(id, lanes, fill);
  for (const auto& scope : known_) {
    if (const auto entry = scope.find(key); entry != scope.end()) return entry->second;
  }
  Scalars scalars = Compute(id, lanes, fill);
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
  if (std::ranges::binary_search(group_.inputs, id))
    return access_.Load(code, TensorOf(program_, id), node.type, lanes, fill);
  Scalars scalars;
  if (const auto entry = bound_.find(id); entry != bound_.end()) {
    for (size_t i = 0; i < lanes.size(); ++i) scalars.push_back(entry->second[i % entry->second.size()]);
    return scalars;
  }
  switch (node.kind) {
    case Kind::kLiteral: return Scalars(lanes.size(), LiteralScalar(node.type, node.bits));
    case Kind::kIota:
      for (const Lane& lane : lanes)
        scalars.push_back({node.type, Format("int({})", code.Print(lane.index))});
      return scalars;
    case Kind::kView: {
      Lanes sources;
      for (const Lane& lane : lanes) sources.push_back({Through(node.view, lane.index), lane.guard});
      return Evaluate(node.operands[0], sources, fill);
    }
    case Kind::kMap: return Map(node, lanes);
    case Kind::kPad: return Pad(node, lanes);
    case Kind::kConcat: return Concat(node, lanes);
    case Kind::kGather: return Gather(node, lanes, fill);
    case Kind::kFold: return Fold(node, lanes);
    // A copy or a store; and a scatter, before its updates.
    default: return Evaluate(node.operands[0], lanes, fill);
  }
}

Index Hook::Through(const View& view, const Index& index) {
  Index result{.constant = view.offset};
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
  std::vector<Scalars> operands;
  for (const NodeId operand : node.operands) operands.push_back(Evaluate(operand, lanes));
  Scalars scalars;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (node.expression == kSelect) {
      scalars.push_back(Select(code, operands[0][i].code, operands[1][i], operands[2][i]));
      continue;
    }
    std::string text;
    for (auto c = node.expression.begin(); c != node.expression.end(); ++c) {
      text += *c == '$' ? ValueOf(code, operands[*++c - '0'][i]) : std::string(1, *c);
    }
    scalars.push_back({node.type, code.Let(ComputeType(node.type), text),
                       node.rounds ? Scalar::Form::kUnrounded : Scalar::Form::kValue});
  }
  return scalars;
}

Scalars Hook::Pad(const Node& node, const Lanes& lanes) {
  Lanes sources;
  for (const Lane& lane : lanes) {
    Lane source{{}, lane.guard};
    int64_t step = 1, stride = 1;
    for (const PadAxis& axis : std::views::reverse(node.padding)) {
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
  const int64_t row = node.count / node.domain.outer;
  Scalars scalars;
  int64_t first = 0;
  for (const NodeId piece : node.operands) {
    const int64_t size = program_[piece].count / node.domain.outer;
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
  const auto [outer, length, inner] = node.domain;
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

Scalars Hook::Terms(const Node& node, const Lanes& lanes) {
  const DType type = AccumulatorOf(node.type);
  Scalars terms = Evaluate(node.operands[0], lanes);
  const Scalars factors = node.operands.size() > 1 ? Evaluate(node.operands[1], lanes) : Scalars();
  for (size_t i = 0; i < terms.size(); ++i) {
    std::string value = ValueOf(code, terms[i]);
    if (!factors.empty()) {
      const std::string factor = ValueOf(code, factors[i]);
      value =
          type == DType::kInt48 ? Format("mul64({}, {})", value, factor) : Format("({} * {})", value, factor);
    }
    terms[i] = {type, std::move(value)};
  }
  return terms;
}

Scalars Hook::Fold(const Node& node, const Lanes& lanes) {
  const auto [outer, length, inner] = node.domain;
  const DType type = AccumulatorOf(node.type);
  const int64_t per_turn = TermsPerTurn(length);
  const std::string identity = ValueOf(code, LiteralScalar(type, IdentityOf(node.combiner, type)));
  Scalars results;
  for (size_t i = 0; i < lanes.size(); ++i)
    results.push_back({node.type, code.Declare(ComputeType(type), identity)});

  const bool loops = per_turn < length;
  const Index first = loops ? BeginLoop(length / per_turn) * per_turn : Index{};
  for (int64_t step = 0; step < per_turn; ++step) {
    Lanes sources;
    for (const Lane& lane : lanes) {
      const Index line = code.indices.Div(lane.index, inner) * length + first + step;
      sources.push_back({line * inner + code.indices.Mod(lane.index, inner), lane.guard});
    }
    const Scalars terms = Terms(node, sources);
    for (size_t i = 0; i < lanes.size(); ++i) {
      const bool starts = !loops && step == 0;
      code.Line(
          Format("{} = {};", results[i].code,
                 starts ? terms[i].code : Combine(node.combiner, type, results[i].code, terms[i].code)));
    }
  }
  if (loops) EndLoop();
  return results;
}

}  // namespace tosavk::compiler

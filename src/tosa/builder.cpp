#include "tosa/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "tosa/check.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

// SplitMix64: the standard distributions differ between libraries.
double Uniform(uint64_t& state) {
  uint64_t z = state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return static_cast<double>((z ^ z >> 31) >> 11) * 0x1p-53;
}

std::vector<std::byte> Fill(DType type, const Shape& shape, const std::vector<double>& numbers) {
  return numbers.size() == 1 ? Pack(type, std::vector(Count(shape).Pin(), numbers[0])) : Pack(type, numbers);
}

// The first row that fits what is given, but with the widest accumulator.
TypeRow ChooseRow(const Graph& graph, const Operator& op, DType out) {
  const OpInfo& info = Info(op.op);
  const auto fits = [&](const TypeRow& row) {
    for (size_t i = 0; i < std::min(op.inputs.size(), info.inputs.size()); ++i) {
      if (TypeOf(info.inputs[i].slot, row, op.attributes) != graph.values[op.inputs[i]].type) return false;
    }
    const bool widens = !IsFloat(row.in) && op.attributes.resize_mode == ResizeMode::kBilinear;
    return (out == DType::kUnknown || out == row.out) &&
           (op.op != Op::kResize || widens == (row.in != row.out));
  };
  std::optional<TypeRow> best;
  for (const TypeRow& row : info.rows) {
    if (op.op != Op::kCustom && fits(row) && (!best || StorageBits(row.acc) > StorageBits(best->acc)))
      best = row;
  }
  const DType in = op.inputs.empty() ? DType::kFp32 : graph.values[op.inputs[0]].type;
  return best.value_or(TypeRow{in, out == DType::kUnknown ? in : out, 0, in, in});
}

}  // namespace

Builder::Builder(std::shared_ptr<ShapeEnv> env)
    : graph_{.blocks = {{.name = "main"}}, .env = std::move(env)} {}

ValueId Builder::Add(Value value) {
  const auto id = static_cast<ValueId>(graph_.values.size());
  if (value.name.empty()) value.name = Format("t{}", id);
  graph_.values.push_back(std::move(value));
  return id;
}

std::span<const std::byte> Builder::Keep(std::vector<std::byte> data) {
  const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(data));
  graph_.storage.push_back(kept);
  return *kept;
}

ValueId Builder::Input(DType type, Shape shape, std::string name) {
  return graph_.blocks[0].inputs.emplace_back(Add({std::move(name), type, std::move(shape)}));
}

ValueId Builder::Bytes(DType type, Shape shape, std::vector<std::byte> data) {
  return Add({"", type, std::move(shape), Keep(std::move(data))});
}

ValueId Builder::Constant(DType type, Shape shape, const std::vector<double>& numbers) {
  if (numbers.size() == 1 && !AreFixed(shape))
    return (*this)(Op::kTile, {Constant(type, Shape(shape.size(), 1), numbers), Sizes(shape)});
  return Bytes(type, shape, Fill(type, shape, numbers));
}

ValueId Builder::Random(DType type, Shape shape, double low, double high) {
  uint64_t state = graph_.values.size();
  std::vector<double> numbers(Count(shape).Pin());
  for (double& number : numbers) {
    number = low + (high - low) * Uniform(state);
    if (!IsFloat(type)) number = std::round(number);
  }
  return Constant(type, std::move(shape), numbers);
}

ValueId Builder::Sizes(const Shape& sizes) {
  if (!AreFixed(sizes)) return Add({.type = DType::kShape, .shape = {sizes.size()}, .symbolic = sizes});
  const std::vector<int64_t> numbers = Pin(sizes);
  std::vector<std::byte> data(sizeof(int64_t) * std::max<size_t>(sizes.size(), 1));
  std::ranges::copy(std::as_bytes(std::span(numbers)), data.begin());
  return Bytes(DType::kShape, {sizes.size()}, std::move(data));
}

ValueId Builder::Integers(Shape shape, const Shape& elements) {
  if (!AreFixed(elements))
    return Add({.type = DType::kInt32, .shape = std::move(shape), .symbolic = elements});
  const std::vector<int64_t> numbers = Pin(elements);
  return Constant(DType::kInt32, std::move(shape), {numbers.begin(), numbers.end()});
}

ValueId Builder::Iota(Shape shape) {
  if (!AreFixed(shape)) return Add({.type = DType::kInt32, .shape = std::move(shape), .is_iota = true});
  std::vector<double> numbers(Count(shape).Pin());
  std::iota(numbers.begin(), numbers.end(), 0);
  return Constant(DType::kInt32, std::move(shape), numbers);
}

ValueId Builder::operator()(Op code, Values inputs, Attributes attributes, DType out) {
  const OpInfo& info = Info(code);
  Operator op{code, std::move(inputs), {}, std::move(attributes)};
  const TypeRow row = ChooseRow(graph_, op, out);
  Attributes& a = op.attributes;
  if (a.acc_type == DType::kUnknown) a.acc_type = row.acc;
  if (info.kind == Kind::kWindow || info.kind == Kind::kContraction) {
    const size_t axes = code == Op::kConv3d ? 3 : 2;
    if (a.pad.empty()) a.pad.assign(2 * axes, 0);
    if (a.stride.empty()) a.stride.assign(axes, 1);
    if (a.dilation.empty()) a.dilation.assign(axes, 1);
  }
  for (size_t i = op.inputs.size(); i < info.inputs.size(); ++i) {
    op.inputs.push_back(Constant(TypeOf(info.inputs[i].slot, row, a), {1}, {0}));
  }
  const auto first = static_cast<ValueId>(graph_.values.size());
  for (int i = 0; i < info.outputs; ++i) op.outputs.push_back(Add({"", row.out}));
  Findings unheard;
  const Shape shape = OpCheck(graph_, op, unheard).Run().value_or(Shape{1});
  for (const ValueId id : op.outputs) graph_.values[id].shape = shape;
  graph_.blocks[current_].operators.push_back(std::move(op));
  return first;
}

ValueId Builder::Cast(ValueId x, DType type) { return (*this)(Op::kCast, {x}, {}, type); }

ValueId Builder::Clamp(ValueId x, double min, double max, NanMode nan_mode) {
  const DType type = graph_.values[x].type;
  return (*this)(Op::kClamp, {x},
                 {.nan_mode = nan_mode, .min_bits = Encode(type, min), .max_bits = Encode(type, max)});
}

ValueId Builder::Reshape(ValueId x, const Shape& shape) { return (*this)(Op::kReshape, {x, Sizes(shape)}); }

ValueId Builder::Transpose(ValueId x, std::vector<int32_t> perms) {
  return (*this)(Op::kTranspose, {x}, {.perms = std::move(perms)});
}

ValueId Builder::Slice(ValueId x, const Shape& start, const Shape& size) {
  const ValueId sizes = Sizes(size);  // First: it may be a value's own shape, which adding a value moves.
  return (*this)(Op::kSlice, {x, Sizes(start), sizes});
}

ValueId Builder::Pad(ValueId x, const Shape& padding, double value) {
  return (*this)(Op::kPad, {x, Sizes(padding), Constant(graph_.values[x].type, {1}, {value})});
}

ValueId Builder::Rescale(ValueId x, DType type, const std::vector<double>& scales, int input_zp,
                         int output_zp, RoundingMode rounding) {
  const DType in = graph_.values[x].type;
  const bool scale32 = in != DType::kInt48;
  const int bits = scale32 ? 31 : 15;
  std::vector<double> multipliers, shifts;
  for (const double scale : scales) {
    int exponent = 0;
    multipliers.push_back(std::floor(std::ldexp(std::frexp(scale, &exponent), bits)));
    shifts.push_back(bits - exponent);
  }
  const Shape channels = {std::ssize(scales)};
  return (*this)(
      Op::kRescale,
      {x, Constant(scale32 ? DType::kInt32 : DType::kInt16, channels, multipliers),
       Constant(DType::kInt8, channels, shifts), Constant(in, {1}, {static_cast<double>(input_zp)}),
       Constant(type, {1}, {static_cast<double>(output_zp)})},
      {.rounding_mode = rounding, .scale32 = scale32, .per_channel = scales.size() > 1}, type);
}

uint32_t Builder::AddVariable(std::string name, DType type, Shape shape, const std::vector<double>& numbers) {
  graph_.variables.push_back({std::move(name), type, shape, Keep(Fill(type, shape, numbers))});
  return static_cast<uint32_t>(graph_.variables.size() - 1);
}

ValueId Builder::ReadVariable(uint32_t variable) {
  const ValueId id = Add({"", graph_.variables[variable].type, graph_.variables[variable].shape});
  graph_.blocks[current_].operators.push_back({Op::kVariableRead, {}, {id}, {.variable = variable}});
  return id;
}

void Builder::WriteVariable(uint32_t variable, ValueId x) {
  graph_.blocks[current_].operators.push_back({Op::kVariableWrite, {x}, {}, {.variable = variable}});
}

Builder::Values Builder::AddLike(const Values& models) {
  Values ids;
  for (const ValueId model : models)
    ids.push_back(Add({"", graph_.values[model].type, graph_.values[model].shape}));
  return ids;
}

BlockId Builder::AddBlock(const Values& inputs, const Body& body) {
  const auto id = static_cast<BlockId>(graph_.blocks.size());
  const Values arguments = AddLike(inputs);
  graph_.blocks.push_back({.name = Format("block{}", id), .inputs = arguments});
  const BlockId outer = std::exchange(current_, id);
  Values outputs = body(arguments);
  graph_.blocks[id].outputs = std::move(outputs);
  current_ = outer;
  return id;
}

Builder::Values Builder::If(ValueId condition, const Values& inputs, const Body& then_body,
                            const Body& else_body) {
  Operator op{Op::kCondIf,
              inputs,
              {},
              {.then_block = AddBlock(inputs, then_body), .else_block = AddBlock(inputs, else_body)}};
  op.inputs.insert(op.inputs.begin(), condition);
  op.outputs = AddLike(graph_.blocks[op.attributes.then_block].outputs);
  return graph_.blocks[current_].operators.emplace_back(std::move(op)).outputs;
}

Builder::Values Builder::While(const Values& inputs, const Body& condition, const Body& body) {
  Operator op{Op::kWhileLoop,
              inputs,
              {},
              {.cond_block = AddBlock(inputs, condition), .body_block = AddBlock(inputs, body)}};
  op.outputs = AddLike(inputs);
  return graph_.blocks[current_].operators.emplace_back(std::move(op)).outputs;
}

Graph Builder::Finish(Values outputs) const {
  Graph graph = graph_;
  graph.blocks[0].outputs = std::move(outputs);
  return graph;
}

}  // namespace tosavk::tosa

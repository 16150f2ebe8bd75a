// Values, constants and single operators. Blocks are in blocks.cpp.
#include "onnx/algebra/builder.h"

#include <algorithm>
#include <cstring>

#include "onnx/algebra/host_bytes.h"
#include "onnx/algebra/narrowing.h"
#include "onnx/algebra/symbolic.h"
#include "tosa/checks.h"
#include "tosa/host_types.h"
#include "tosa/operators.h"
#include "tosa/verifier.h"

namespace tosavk::onnx {
namespace {

constexpr int64_t kSmallFloats = 1 << 13, kSmallIntegers = 1 << 16, kSmallIndices = 1 << 21;
constexpr size_t kMaxRank = 32;
// In elements computed on the host: a few seconds, and some hundreds of MiB.
constexpr int64_t kMaxWork = 1 << 26, kWorkPerValue = 64, kWorkPerOperator = 128;
// No table of positions or weights is this long, so one that would be is refused before it is made.
constexpr int64_t kMaxGenerated = 1 << 22;
// Constants up to this size are compared by content, and larger ones by address.
constexpr size_t kComparedBytes = 1 << 16;

template <typename T>
void AppendBytes(std::string& key, std::span<const T> items) {
  const size_t size = items.size();
  key.append(reinterpret_cast<const char*>(&size), sizeof size);
  key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

template <typename T>
void AppendKey(std::string& key, const T& item) {
  if constexpr (requires { item.size(); }) {
    AppendBytes(key, std::span<const typename T::value_type>(item));
  } else {
    AppendBytes(key, std::span(&item, 1));
  }
}

void AppendSizes(std::string& key, const Shape& sizes) {
  Integers ids;
  for (const Size& size : sizes) ids.insert(ids.end(), {size.id().first, size.id().second});
  AppendKey(key, ids);
}

std::string KeyOf(const tosa::Operator& op, DType type) {
  std::string key{static_cast<char>(op.op), static_cast<char>(type)};
  AppendKey(key, op.inputs);
  for (const tosa::Field& field : tosa::Info(op.op).fields)
    std::visit([&](auto member) { AppendKey(key, op.attributes.*member); }, field);
  return key;
}

}  // namespace

Size CheckedCount(const Shape& shape) {
  if (shape.size() > kMaxRank) Unsupported("a tensor would have more than {} axes", kMaxRank);
  Size without_zeros = 1;
  bool is_empty = false;
  for (const Size& size : shape) {
    if (size > 0) {
      without_zeros *= size;
      continue;
    }
    if (size < 0) Invalid("a tensor would have the shape {}", tosa::ShapeText(shape));
    is_empty = true;
  }
  if (without_zeros > INT32_MAX)
    throw Refusal{{ErrorCode::kResourceLimit,
                   Format("a tensor of shape {} has 2^31 elements or more", tosa::ShapeText(shape))}};
  return is_empty ? 0 : without_zeros;
}

DType HeldType(DType type) {
  if (type == DType::kFp64) Unsupported("it is not computed in float64 on the device");
  if (Is64Bit(type)) Unsupported("it takes no {}", Name(type));
  // TOSA's int4 is for weights alone, and lacks -8.
  return type == DType::kInt4 ? DType::kInt8 : tosa::StoredType(type);
}

Builder::Builder(ConstantCache& cache, std::shared_ptr<ShapeEnv> env) : cache_(cache), frames_(1) {
  graph_.blocks.emplace_back();
  graph_.env = std::move(env);
}

bool Builder::IsSmall(DType type, const Size& count) const {
  // Indices get only half of the work, so that a model with too many still goes on, on the device.
  const int64_t integers = context_.favours_indices && work_ < kMaxWork / 2 ? kSmallIndices : kSmallIntegers;
  return type == DType::kFp64 || (count.IsFixed() && count <= (IsFloat(type) ? kSmallFloats : integers));
}

void Builder::Spend(int64_t work) {
  if (work > kMaxWork - work_)
    throw Abort{
        {ErrorCode::kResourceLimit, "the model unfolds into too many operators or constants to import"}};
  work_ += std::max<int64_t>(work, 0);
}

Value Builder::Add(Value::State state) {
  Spend(kWorkPerValue + std::ssize(state.items));
  state.builder = this;
  state.count = state.type == DType::kUnknown ? 0 : CheckedCount(state.shape);
  if ((state.known || state.elements) && state.count > 0 && !AreFixed(state.shape)) {
    state.shape = SizesOf(Pin(state.shape));
    state.count = Product(state.shape);
  }
  return Value(&states_.emplace_back(std::move(state)));
}

Value Builder::Known(DType type, Shape shape, Blob data) {
  return Add({.type = type, .shape = std::move(shape), .known = true, .data = std::move(data)});
}

Value Builder::Known(const Tensor& tensor) {
  if (TypeOf(tensor.element) == DType::kUnknown) Unsupported("TOSA has no type for {}", Name(tensor.element));
  return Known(TypeOf(tensor.element), SizesOf(tensor.shape), tensor.data);
}

Value Builder::Generate(DType type, Shape shape, const std::function<Number(int64_t)>& element) {
  const int64_t count = CheckedCount(shape).Pin();
  if (count > kMaxGenerated)
    throw Refusal{{ErrorCode::kResourceLimit, Format("it needs a table of {} computed constants", count)}};
  Spend(count);
  const size_t width = ElementBytes(type);
  std::vector<std::byte> bytes(count * width);
  std::map<int64_t, Number> symbolic;
  for (int64_t i = 0; i < count; ++i) {
    const Number number = element(i);
    if (number.IsSymbolic() && count <= kMaxSymbolic && CanHold(type, number)) {
      symbolic[i] = number;
    } else {
      Store(type, number, &bytes[i * width]);
    }
  }
  if (symbolic.empty()) return Known(type, std::move(shape), Blob::Own(std::move(bytes)));
  auto elements = std::make_shared<std::vector<Number>>();
  for (int64_t i = 0; i < count; ++i)
    elements->push_back(symbolic.contains(i) ? symbolic[i] : Load(type, &bytes[i * width]));
  return Add({.type = type, .shape = std::move(shape), .elements = std::move(elements)});
}

Value Builder::Scalar(DType type, Number number) {
  return Generate(type, {}, [=](int64_t) { return number; });
}

Value Builder::List(const Shape& numbers, DType type) {
  return Generate(type, {std::ssize(numbers)}, [&](int64_t i) { return numbers[i]; });
}

Value Builder::Iota(const Size& count) {
  std::string key = "iota";
  AppendSizes(key, {count});
  const auto [entry, added] = constants_.try_emplace(std::move(key));
  if (added) graph_.values[entry->second = Define(DType::kInt32, {count})].is_iota = true;
  return Computed(DType::kInt32, {count}, entry->second);
}

Value Builder::Sequence(Values items) { return Add({.items = std::move(items)}); }

Value Builder::Narrowed(Value x, DType type) {
  const std::span<const std::byte> floats = HostBytes(x);
  Blob& halves = narrowed_[{floats.data(), type}];
  if (halves.bytes.empty())
    halves =
        cache_.Convert(floats, Format("narrow {}", Name(type)), [&] { return NarrowFloats(floats, type); });
  return Known(type, x.shape(), halves);
}

Value Builder::Word(Value x, size_t index) {
  if (x.count() == 0) return Empty(DType::kInt32, x.shape());
  if (x.symbolic()) {
    return Generate(DType::kInt32, x.shape(), [&](int64_t i) -> Number {
      const Number number = x.At(i);
      if (!number.IsSymbolic()) return number.Whole() >> (32 * index);
      return index == 0 ? number : FloorDiv(number.ToSize(), int64_t{1} << 32);
    });
  }
  const int64_t count = x.count().Pin();
  const std::byte* first = HostBytes(x).data() + index * sizeof(int32_t);
  Blob& words = words_[first];
  if (words.bytes.size() != count * sizeof(int32_t)) {
    Spend(count / 16);
    words = cache_.Convert(x.state().data.bytes, Format("word {}", index), [&] {
      std::vector<std::byte> bytes(count * sizeof(int32_t));
      for (size_t at = 0; at < bytes.size(); at += sizeof(int32_t))
        std::memcpy(&bytes[at], first + 2 * at, sizeof(int32_t));
      return bytes;
    });
  }
  return Known(DType::kInt32, x.shape(), words);
}

Value Builder::Computed(DType type, Shape shape, tosa::ValueId id) {
  return Add({.type = type, .shape = std::move(shape), .id = id});
}

tosa::ValueId Builder::Define(DType type, Shape shape, std::span<const std::byte> data) {
  graph_.values.push_back({"", type, std::move(shape), data});
  return static_cast<tosa::ValueId>(graph_.values.size() - 1);
}

Value Builder::StandIn(DType type, const Shape& shape) {
  return CheckedCount(shape) == 0 ? Empty(type, shape) : Computed(type, shape, Define(HeldType(type), shape));
}

Value Builder::Input(const std::string& name, DType type, const Shape& shape) {
  // TOSA has no empty tensor, so an element that nothing reads keeps the input's place.
  const bool is_empty = CheckedCount(shape) == 0;
  const tosa::ValueId id = Define(HeldType(type), is_empty ? Shape{1} : shape);
  graph_.values[id].name = name;
  frames_[0].block.inputs.push_back(id);
  return is_empty ? Empty(type, shape) : Computed(type, shape, id);
}

tosa::ValueId Builder::ConstantId(Value x) {
  const DType type = HeldType(x.type());
  Blob data = x.state().data;
  if (x.count() == 0) {
    if (type != DType::kShape) Unsupported("it takes the empty tensor {}", x.Describe());
    data = Blob::Own(std::vector<std::byte>(sizeof(int64_t)));
  }
  std::string key{static_cast<char>(x.type())};
  if (data.bytes.size() <= kComparedBytes) {
    Spend(x.count().Pin() / 16);
    AppendSizes(key, x.shape());
    AppendKey(key, cache_.GetDigest(data.bytes).value());
  } else {
    AppendKey(key, data.bytes.data());
  }
  if (const auto found = constants_.find(key); found != constants_.end()) return found->second;
  graph_.storage.push_back(data.owner);
  return constants_[std::move(key)] = Define(type, x.shape(), data.bytes);
}

tosa::ValueId Builder::SymbolicId(Value x) {
  if (x.type() != DType::kInt32 && x.type() != DType::kShape) return Id(Materialized(x));
  Shape elements;
  for (const Number& element : *x.state().elements) elements.push_back(element.ToSize());
  std::string key = Format("symbolic {}", Name(x.type()));
  AppendSizes(key, x.shape());
  AppendSizes(key, elements);
  const auto [entry, added] = constants_.try_emplace(std::move(key));
  if (added) graph_.values[entry->second = Define(x.type(), x.shape())].symbolic = std::move(elements);
  return entry->second;
}

tosa::ValueId Builder::Id(Value x) {
  HeldType(x.type());  // Refuses 64 bits, for which `id` stands for nothing.
  const tosa::ValueId id = x.known() ? ConstantId(x) : x.symbolic() ? SymbolicId(x) : x.state().id;
  if (Same(graph_.values[id].shape, x.shape())) return id;
  const DType type = graph_.values[id].type;
  return Append({Op::kReshape, {id, Id(Sizes(x.shape()))}}, type);
}

tosa::ValueId Builder::Append(tosa::Operator op, DType type) {
  std::string key = KeyOf(op, type);
  Frame& frame = frames_.back();
  if (const auto found = frame.results.find(key); found != frame.results.end()) return found->second;
  Spend(kWorkPerOperator);
  if (op.op == Op::kGather || op.op == Op::kScatter) op.location = Failure("an index is out of range");
  if (op.op == Op::kIntDiv && op.location.empty()) op.location = Failure(kDivisionByZero);
  for (int i = 0; i < tosa::Info(op.op).outputs; ++i) op.outputs.push_back(Define(type, {}));
  const Result<Shape> shape = tosa::InferShape(graph_, op);
  if (!shape) Unsupported("TOSA cannot express it: {}", shape.error().message);
  CheckedCount(*shape);
  for (const tosa::ValueId id : op.outputs) graph_.values[id].shape = *shape;
  const tosa::ValueId result = frame.results[std::move(key)] = op.outputs[0];
  frame.producers[result] = frame.block.operators.size();
  frame.block.operators.push_back(std::move(op));
  return result;
}

Value Builder::Emit(Op op, DType type, const Values& operands, tosa::Attributes attributes) {
  std::vector<tosa::ValueId> inputs;
  for (const Value operand : operands) inputs.push_back(Id(operand));
  const tosa::ValueId id = Append({op, std::move(inputs), {}, std::move(attributes)}, HeldType(type));
  return Computed(type, graph_.values[id].shape, id);
}

std::string Builder::Failure(std::string_view cause) const {
  return Format("{}{}, in {}", tosa::kCauseMark, cause, context_.location);
}

// TOSA has no assertion, but a division by zero fails the run.
Value Builder::Check(Value x, Value holds, std::string_view cause) {
  const tosa::ValueId id =
      Append({.op = Op::kIntDiv, .inputs = {Id(x), Id(holds)}, .location = Failure(cause)}, DType::kInt32);
  return Computed(DType::kInt32, graph_.values[id].shape, id);
}

const tosa::Operator* Builder::Producer(Value x) const {
  const Frame& frame = frames_.back();
  const auto found = x.on_host() ? frame.producers.end() : frame.producers.find(x.state().id);
  return found == frame.producers.end() ? nullptr : &frame.block.operators[found->second];
}

Value Builder::Operand(const tosa::Operator& op, size_t index) {
  const tosa::Value& value = graph_.values[op.inputs[index]];
  if (!value.symbolic.empty())
    return Generate(value.type, value.shape, [&](int64_t i) { return value.symbolic[i]; });
  return value.data.empty() ? Computed(value.type, value.shape, op.inputs[index])
                            : Known(value.type, value.shape, {value.data});
}

}  // namespace tosavk::onnx

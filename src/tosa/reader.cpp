#include "tosa/reader.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/large_bytes.h"
#include "tosa/check.h"
#include "tosa/file.h"
#include "tosa/nesting.h"
#include "tosa/order.h"
#include "tosa/verifier.h"

namespace tosavk::tosa {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr size_t kLongestLocation = 256;  // Enough for a message: see kCauseMark.

// clang-format off
constexpr std::string_view kDraftTypes[] = {"FP6E2M3", "FP6E3M2", "FP4E2M1", "FP8UE8M0", "INT64", "MXINT8"};
constexpr std::string_view kDraftOperators[] = {
    "MATMUL_T_BLOCK_SCALED", "CAST_FROM_BLOCK_SCALED", "CAST_TO_BLOCK_SCALED", "DIM", "CONCAT_SHAPE", "ADD_SHAPE",
    "SUB_SHAPE", "MUL_SHAPE", "SLICE_SHAPE", "EXP2_SHAPE", "LOG2_CEIL_SHAPE", "LOG2_FLOOR_SHAPE", "MAX_SHAPE",
    "MIN_SHAPE", "MOD_SHAPE", "DIV_CEIL_SHAPE", "DIV_FLOOR_SHAPE", "ASSERT_EQUAL_SHAPE", "CONV2D_BLOCK_SCALED",
    "MAX_POOL2D_ADAPTIVE", "AVG_POOL2D_ADAPTIVE", "RESHAPE_BLOCK_SCALED", "ROW_GATHER_BLOCK_SCALED", "ROW_GATHER",
    "MATMUL_T", "ARGMIN"};
// clang-format on

std::unexpected<Error> Draft(std::string_view subject, std::string_view feature) {
  return Fail(ErrorCode::kUnsupported, "{}: {} belongs to the TOSA 1.1 draft, and only 1.0 is supported",
              subject, feature);
}

// A number of an enumeration that ends at `last` in TOSA 1.0, and that the draft continues.
template <typename T>
Result<T> Known(uint32_t number, T last, std::span<const std::string_view> draft, std::string_view what,
                std::string_view name) {
  const auto end = static_cast<uint32_t>(last) + 1;
  if (number > 0 && number < end) return static_cast<T>(number);
  const std::string subject = Format("{} {}", what, Quote(name));
  if (number >= end && number - end < draft.size()) return Draft(subject, draft[number - end]);
  return Fail(kInvalid, "{}: its type, number {}, is unknown", subject, number);
}

std::string_view FirstOutput(const wire::Operator& op) {
  return !Items(op.outputs()).empty() ? Text(op.outputs()->Get(0)) : "";
}

std::span<const std::byte> Bytes(const flatbuffers::Vector<uint8_t>* data) {
  return std::as_bytes(std::span(Items(data).data(), Items(data).size()));
}

class Reader {
 public:
  Reader(SharedBytes bytes, const FileGraph& source, const Budget& budget)
      : file_(*bytes), source_(source), budget_(budget) {
    graph_.storage.push_back(std::move(bytes));
  }

  Result<Graph> Run() && {
    TRY(ReadBlock(source_.entry));
    return std::move(graph_);
  }

 private:
  // What a name stands for in one block.
  struct Symbol {
    const wire::Tensor* tensor = nullptr;  // Or else `sizes`.
    const wire::Sizes* sizes = nullptr;
    std::optional<ValueId> value;
    std::optional<uint32_t> variable;
  };

  struct Scope {
    // Ordered, because a guest could choose names that collide in a hash table.
    std::map<std::string_view, Symbol> symbols;
    std::vector<Step> steps;
    Step next;  // Gathers what the operator being read touches.
  };

  // A block that several operators run is read once for each.
  Result<BlockId> ReadBlock(size_t index) {
    const wire::Block& stored = *source_.blocks[index].table;
    Block block{.name = std::string(Text(stored.name()))};
    const auto id = static_cast<BlockId>(graph_.blocks.size());
    graph_.blocks.emplace_back();
    Scope scope;
    scopes_.push_back(&scope);

    TRY(Declare(stored));
    for (const auto* name : Items(stored.inputs())) block.inputs.push_back(TRY(Define(Text(name), "input")));
    // All definitions first, since a file may list its operators in any order.
    for (const wire::Operator* op : Items(stored.operators())) TRY(DefineOutputs(*op));
    for (const wire::Operator* op : Items(stored.operators())) TRY(ReadOperator(*op));
    for (const auto* name : Items(stored.outputs())) block.outputs.push_back(TRY(Use(Text(name), "output")));
    block.operators = TRY(Order(std::move(scope.steps), graph_));

    scopes_.pop_back();
    graph_.blocks[id] = std::move(block);
    return id;
  }

  Result<> Declare(const wire::Block& block) {
    const auto declare = [&](std::string_view name, const Symbol& symbol) -> Result<> {
      if (scopes_.back()->symbols.emplace(name, symbol).second) return {};
      return Fail(kInvalid, "block {} declares {} twice", Quote(Text(block.name())), Quote(name));
    };
    for (const wire::Tensor* tensor : Items(block.tensors())) {
      Symbol symbol{.tensor = tensor};
      if (tensor->variable()) symbol.variable = TRY(DeclareVariable(symbol));
      TRY(declare(Text(tensor->name()), symbol));
    }
    for (const wire::Sizes* sizes : Items(block.shapes()))
      TRY(declare(Text(sizes->name()), {.sizes = sizes}));
    return {};
  }

  // Each block that uses a variable declares it again.
  Result<uint32_t> DeclareVariable(const Symbol& symbol) {
    Value value = TRY(ReadValue(symbol, HasData(symbol)));
    const std::string_view given = Text(symbol.tensor->variable_name());
    const std::string_view name = given.empty() ? Text(symbol.tensor->name()) : given;
    const auto [entry, is_new] = variables_.emplace(name, graph_.variables.size());
    if (is_new) graph_.variables.push_back({std::string(name), value.type, value.shape});
    Variable& variable = graph_.variables[entry->second];
    if (variable.type != value.type || variable.shape != value.shape) {
      return Fail(kInvalid, "variable {} is declared again as {}", Quote(name), Describe(value));
    }
    if (variable.initial.empty()) variable.initial = value.data;
    return entry->second;
  }

  static bool HasData(const Symbol& symbol) {
    if (symbol.tensor == nullptr) return !Bytes(symbol.sizes->data()).empty();
    return symbol.tensor->offset() > 1 || !Bytes(symbol.tensor->data()).empty();
  }

  Result<Value> ReadValue(const Symbol& symbol, bool is_constant) {
    if (symbol.tensor == nullptr) {
      static constexpr std::byte kZero[sizeof(int64_t)] = {};
      const uint32_t count = symbol.sizes->count();
      Value value{std::string(Text(symbol.sizes->name())), DType::kShape, {count}};
      if (is_constant)
        value.data = count == 0 ? std::span(kZero) : TRY(Trim(value, Bytes(symbol.sizes->data())));
      return value;
    }
    const wire::Tensor& tensor = *symbol.tensor;
    Value value{std::string(Text(tensor.name()))};
    value.type = TRY(Known(tensor.type(), DType::kFp8E5M2, kDraftTypes, "tensor", value.name));
    value.shape.assign(Items(tensor.shape()).begin(), Items(tensor.shape()).end());
    if (tensor.scale_type() != 0) return Draft("tensor " + Quote(value.name), "block scaling");
    if (tensor.unranked()) {
      return Fail(ErrorCode::kUnsupported, "tensor {} has no rank; export with static shapes",
                  Quote(value.name));
    }
    if (!is_constant) return value;
    std::span<const std::byte> data = Bytes(tensor.data());
    if (tensor.offset() > 1) {
      if (tensor.offset() > file_.size() || tensor.size() > file_.size() - tensor.offset()) {
        return Fail(kInvalid, "constant {}: its data lies past the end of the file", Describe(value));
      }
      data = file_.subspan(tensor.offset(), tensor.size());
    }
    value.data = TRY(Trim(value, data));
    return value;
  }

  // Drops the padding, and widens INT48 from six bytes to eight.
  Result<std::span<const std::byte>> Trim(const Value& value, std::span<const std::byte> data) {
    const int64_t count = Count(value.shape).Pin();
    if (std::ranges::any_of(value.shape, [](const Size& size) { return size < 1; }) || count > kMaxElements) {
      return Fail(kInvalid, "constant {}: no data can have this shape", Describe(value));
    }
    const bool widen = value.type == DType::kInt48;
    const uint64_t size = widen ? 6 * count : StorageBytes(value.type, count);
    // A longer INT48 payload is eight bytes to an element, which would read as other numbers.
    if (data.size() < size || (widen && data.size() >= size + 8)) {
      return Fail(kInvalid, "constant {}: it needs {} bytes of data, but has {}", Describe(value), size,
                  data.size());
    }
    TRY(budget_.Spend({.bytes = widen ? size : 0, .data_bytes = size}));
    if (!widen) return data.first(size);
    auto wide = std::make_shared<std::vector<int64_t>>(count);
    for (int64_t i = 0; i < count; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, &data[6 * i], 6);
      (*wide)[i] = static_cast<int64_t>(bits << 16) >> 16;
    }
    graph_.storage.push_back(wide);
    return std::as_bytes(std::span(*wide));
  }

  ValueId Add(Value value) {
    graph_.values.push_back(std::move(value));
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  Result<ValueId> Define(std::string_view name, std::string_view user, bool is_constant = false) {
    const auto entry = scopes_.back()->symbols.find(name);
    if (entry == scopes_.back()->symbols.end()) {
      return Fail(kInvalid, "{} {}: its block declares no such tensor", user, Quote(name));
    }
    Symbol& symbol = entry->second;
    if (symbol.value || symbol.variable)
      return Fail(kInvalid, "{} {}: it is defined more than once", user, Quote(name));
    symbol.value = Add(TRY(ReadValue(symbol, is_constant)));
    return *symbol.value;
  }

  // The nearest definition. A nested block may declare a tensor that an enclosing one defines.
  Result<Symbol> Find(std::string_view name, std::string_view user) {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      const auto entry = scopes_[depth]->symbols.find(name);
      if (entry == scopes_[depth]->symbols.end()) continue;
      Symbol& symbol = entry->second;
      if (!symbol.value && !symbol.variable && HasData(symbol))
        symbol.value = Add(TRY(ReadValue(symbol, true)));
      if (symbol.value) scopes_[depth]->next.uses.push_back(*symbol.value);
      if (symbol.value || symbol.variable) return symbol;
    }
    return Fail(kInvalid, "{}: {} is used, but nothing defines it", user, Quote(name));
  }

  std::optional<uint32_t> VariableNamed(std::string_view name) const {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      const auto entry = scopes_[depth]->symbols.find(name);
      if (entry != scopes_[depth]->symbols.end()) return entry->second.variable;
    }
    return std::nullopt;
  }

  // A value to carry a variable's content to or from an operator that names the variable itself.
  Result<ValueId> Carrier(uint32_t index) {
    const Variable& variable = graph_.variables[index];
    TRY(budget_.Spend(
        {.bytes = variable.name.size() + sizeof(Size) * variable.shape.size(), .operators = 1}));
    return Add({Format("{}#{}", variable.name, graph_.values.size()), variable.type, variable.shape});
  }

  void Access(Op op, uint32_t variable, ValueId value) {
    Step step{{.op = op, .attributes = {.variable = variable}}, {}, {variable}};
    (op == Op::kVariableRead ? step.op.outputs : step.op.inputs) = {value};
    step.uses = step.op.inputs;
    scopes_.back()->steps.push_back(std::move(step));
    for (Scope* outer : std::span(scopes_).first(scopes_.size() - 1))
      outer->next.variables.push_back(variable);
  }

  Result<ValueId> Use(std::string_view name, std::string_view user) {
    const Symbol symbol = TRY(Find(name, user));
    if (symbol.value) return *symbol.value;
    const ValueId value = TRY(Carrier(*symbol.variable));
    Access(Op::kVariableRead, *symbol.variable, value);
    scopes_.back()->next.uses.push_back(value);
    return value;
  }

  Result<> DefineOutputs(const wire::Operator& stored) {
    const Op op =
        TRY(Known(stored.opcode(), Op::kConstShape, kDraftOperators, "operator", FirstOutput(stored)));
    const bool is_constant = op == Op::kConst || op == Op::kConstShape;
    if (is_constant && (!Items(stored.inputs()).empty() || Items(stored.outputs()).size() != 1)) {
      return Fail(kInvalid, "{} {}: it must have no input and one output", Info(op).name,
                  Quote(FirstOutput(stored)));
    }
    for (const auto* name : Items(stored.outputs())) {
      if (VariableNamed(Text(name))) continue;
      const ValueId id = TRY(Define(Text(name), Info(op).name, is_constant));
      if (is_constant && (graph_.values[id].type == DType::kShape) != (op == Op::kConstShape)) {
        return Fail(kInvalid, "{} {}: CONST gives a tensor and CONST_SHAPE a shape", Info(op).name,
                    Quote(Text(name)));
      }
    }
    return {};
  }

  Result<> ReadOperator(const wire::Operator& stored) {
    Operator op{.op = static_cast<Op>(stored.opcode())};
    const OpInfo& info = Info(op.op);
    if (op.op == Op::kConst || op.op == Op::kConstShape || op.op == Op::kVariable) return {};
    Scope& scope = *scopes_.back();
    const auto &inputs = Items(stored.inputs()), &outputs = Items(stored.outputs());

    // Arm's tools write the two accesses as IDENTITY.
    if ((op.op == Op::kIdentity || info.kind == Kind::kVariable) && inputs.size() == 1 &&
        outputs.size() == 1) {
      if (const auto variable = VariableNamed(Text(outputs[0]))) {
        Access(Op::kVariableWrite, *variable, TRY(Use(Text(inputs[0]), info.name)));
        scope.next = {};
        return {};
      }
      if (const auto variable = VariableNamed(Text(inputs[0]))) {
        Access(Op::kVariableRead, *variable, *scope.symbols[Text(outputs[0])].value);
        return {};
      }
    }
    if (info.kind == Kind::kVariable) {
      return Fail(kInvalid, "{} {}: it must copy one tensor to or from a variable", info.name,
                  Quote(FirstOutput(stored)));
    }

    for (const auto* name : inputs) op.inputs.push_back(TRY(Use(Text(name), info.name)));
    std::vector<std::pair<uint32_t, ValueId>> writes;
    for (const auto* name : outputs) {
      const auto variable = VariableNamed(Text(name));
      op.outputs.push_back(variable ? TRY(Carrier(*variable)) : *scope.symbols[Text(name)].value);
      if (variable) writes.emplace_back(*variable, op.outputs.back());
    }
    if (stored.location() != nullptr)
      op.location = Text(stored.location()->text()).substr(0, kLongestLocation);
    TRY(ReadAttributes(stored, op));
    scope.next.op = std::move(op);
    scope.steps.push_back(std::exchange(scope.next, {}));
    for (const auto& [variable, value] : writes) Access(Op::kVariableWrite, variable, value);
    return {};
  }

  Result<> ReadAttributes(const wire::Operator& stored, Operator& op) {
    const OpInfo& info = Info(op.op);
    const auto subject = [&] { return Format("{} {}", info.name, Quote(FirstOutput(stored))); };
    const flatbuffers::Table* table = FieldsOf(stored);
    if (table == nullptr) {
      if (info.fields.empty() || op.op == Op::kCast) return {};
      return Fail(kInvalid, "{}: its attributes are missing, or are another operator's", subject());
    }
    for (size_t slot = 0; const Field& field : info.fields) {
      const flatbuffers::voffset_t offset = SlotOffset(slot++);
      const auto read = [&]<typename T>(T Attributes::* member) -> Result<> {
        using Wire = typename WireType<T>::Type;
        T& attribute = op.attributes.*member;
        if constexpr (std::is_enum_v<T>) {
          // Any number too large is as unknown as 255, which the verifier refuses.
          const Wire number = std::min<Wire>(table->GetField<Wire>(offset, 0), UINT8_MAX);
          if (number != 0 || !std::is_same_v<T, NanMode>) attribute = static_cast<T>(number);
        } else if constexpr (!std::is_pointer_v<Wire>) {
          attribute = static_cast<T>(table->GetField<Wire>(offset, 0));
        } else if constexpr (const Wire wire = table->GetPointer<Wire>(offset);
                             std::is_same_v<T, std::string>) {
          attribute = Text(wire);
        } else if constexpr (std::is_same_v<T, BlockId>) {
          const auto block = source_.subgraphs.find(Text(wire));
          if (block == source_.subgraphs.end())
            return Fail(kInvalid, "{}: there is no subgraph {}", subject(), Quote(Text(wire)));
          attribute = TRY(ReadBlock(block->second));
        } else if constexpr (std::is_same_v<T, uint64_t>) {
          const size_t size = op.inputs.empty() ? 0 : StorageBytes(graph_.values[op.inputs[0]].type, 1);
          if (Items(wire).size() < size)
            return Fail(kInvalid, "{}: each bound needs {} byte(s)", subject(), size);
          std::memcpy(&attribute, Items(wire).data(), size);
        } else {
          attribute.assign(Items(wire).begin(), Items(wire).end());
        }
        return {};
      };
      TRY(std::visit(read, field));
    }
    if (op.op == Op::kCast && op.attributes.input_unsigned) return Draft(subject(), "input_unsigned");
    return {};
  }

  std::span<const std::byte> file_;
  const FileGraph& source_;
  Budget budget_;
  std::map<std::string_view, uint32_t> variables_;
  std::vector<Scope*> scopes_;  // From the entry block inwards.
  Graph graph_;
};

}  // namespace

Result<> CheckSize(uint64_t bytes, const ProgramLimits& limits) {
  if (bytes <= limits.max_artifact_bytes) return {};
  return Fail(ErrorCode::kResourceLimit, "the model has {} bytes, and the limit is {}", bytes,
              limits.max_artifact_bytes);
}

SharedBytes Share(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  const auto both = std::make_shared<std::pair<decltype(bytes), decltype(owner)>>(bytes, std::move(owner));
  return {both, &both->first};
}

SharedBytes Share(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return Share(*owner, owner);
}

Result<SharedBytes> ReadBytes(const ByteSource& file, const ProgramLimits& limits) {
  const uint64_t size = file.Size();
  TRY(CheckSize(size, limits));
  if (const auto* lender = dynamic_cast<const SharedSource*>(&file)) return lender->bytes;
  if (const auto shared = file.Share()) return Share(*shared, shared);
  std::vector<std::byte> bytes = LargeBytes(size);
  if (size) TRY(file.ReadAt(0, bytes));
  return Share(std::move(bytes));
}

Result<Graph> Read(SharedBytes bytes, const ProgramLimits& limits) {
  TRY(CheckSize(bytes->size(), limits));
  const FileGraph source = TRY(OpenFile(*bytes, limits));
  const Cost cost = TRY(NestedCost(source, limits.max_nesting));
  Budget budget(bytes->size(), limits);
  TRY(budget.Spend(cost));
  return Reader(std::move(bytes), source, budget).Run();
}

}  // namespace tosavk::tosa

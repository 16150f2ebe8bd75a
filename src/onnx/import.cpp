#include "onnx/import.h"

#include <bit>
#include <set>

#include "onnx/algebra/words.h"
#include "onnx/file/reader.h"
#include "onnx/precision.h"
#include "onnx/scope.h"
#include "onnx/stages/digest.h"
#include "onnx/state.h"
#include "tosa/checks.h"
#include "tosa/host_types.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr uint64_t kMaxFileBytes = ProgramLimits{}.max_artifact_bytes;

// Invalid if any line says so. A node in a loop or a function is listed once.
Error Joined(const std::vector<Error>& errors) {
  Error all{ErrorCode::kUnsupported};
  std::set<std::string_view> seen;
  for (const Error& error : errors) {
    if (!seen.insert(error.message).second) continue;
    if (error.code == ErrorCode::kInvalidArgument || errors.size() == 1) all.code = error.code;
    all.message += (all.message.empty() ? "" : "\n") + error.message;
  }
  return all;
}

template <typename Work>
Result<std::invoke_result_t<Work>> Catching(Work work) {
  try {
    return work();
  } catch (const Refusal& refusal) {
    return std::unexpected(refusal.error);
  } catch (const Refusals& refusals) {
    return std::unexpected(Joined(refusals.errors));
  } catch (const Abort& abort) {
    return std::unexpected(abort.error);
  }
}

// In memory, a float64 is two words too.
bool NeedsPairs(Value x) { return IsWide(x) || (x.type() == kFp64 && x.count() > 0); }

DType PortType(DType type, const Options& options) {
  return type == kFp32 && !options.keep_types ? options.floats : type;
}

Port FixedPort(const std::string& name, Value x, const Options& options) {
  const DType type = options.keep_types || !Is64Bit(x.type()) ? x.type() : kInt32;
  return {.name = name,
          .dtype = type,
          .shape = Unguarded(x.shape()),
          .narrow = type == kFp32 ? options.floats : kUnknown,
          .is_wide = options.keep_types && NeedsPairs(x)};
}

// As host_types.h takes it.
DType MarkedType(const Port& port) { return Is64Bit(port.dtype) && !port.is_wide ? kInt32 : port.dtype; }

Value Input(Builder& builder, const std::string& name, DType type, const Shape& shape,
            const Options& options) {
  if (StorageBits(type) != 64) return builder.Input(name, type, shape);
  if (options.keep_types) return FromPairs(builder.Input(name, kInt32, Join({shape, {2}})), type);
  return Cast(builder.Input(name, kInt32, shape), type);
}

// As the graph gives it.
Value Output(Value x, const Port& port) {
  if (port.is_wide) return ToPairs(x);
  if (x.type() == kFp64) return Cast(x, kFp32);  // It is empty.
  if (!Is64Bit(x.type())) return x;
  if (!IsWide(x)) return LowWord(x);
  if (x.known()) Unsupported("output {} does not fit the int32 of a converted file", Quote(port.name));
  x.builder().SetContext({"output " + Quote(port.name), x.builder().context().favours_indices});
  return Checked(LowWord(x), Equal(Cast(Saturate(x), x.type()), x),
                 Format("an {} does not fit the int32 of a converted file", Name(x.type())));
}

void RequirePortable(DType type, std::string_view role, const Declaration& declaration, bool keeps_types) {
  if (type != kUnknown && (type != kFp64 || keeps_types) && StorageBits(type) != 4) return;
  if (declaration.element == Element{}) Unsupported("{} {} is not a tensor", role, Quote(declaration.name));
  Unsupported("{} {} is {}, which TOSA cannot carry", role, Quote(declaration.name),
              Name(declaration.element));
}

Value Numbers(Builder& builder, const Declaration& input, const Shape& numbers) {
  const DType type = TypeOf(input.element);
  return builder.Generate(type, SizesOf(*input.shape), [&](int64_t i) -> Number {
    const int64_t number = numbers.at(i).Unguarded();
    if (IsFloat(type) && (number < INT32_MIN || number > INT32_MAX)) return std::bit_cast<double>(number);
    return numbers[i];
  });
}

Port PortOf(const Declaration& declaration, const Options& file_options) {
  const Options options = declaration.intake.is_computed ? Options() : file_options;
  return {.name = declaration.name,
          .dtype = PortType(TypeOf(declaration.element), options),
          .shape = declaration.shape.value_or(Integers{}),
          .axes = declaration.axes,
          .has_rank = declaration.shape.has_value(),
          .narrow = TypeOf(declaration.element) == kFp32 ? options.floats : kUnknown,
          .is_wide = options.keep_types && StorageBits(TypeOf(declaration.element)) == 64 &&
                     !declaration.intake.is_narrow};
}

// Adds a port for it to `imported`, unless the host knows it.
Value TakeInput(Builder& builder, const Declaration& input, const Shape& shape, const Options& options,
                Imported& imported) {
  const Intake& intake = input.intake;
  if (intake.form == Intake::Form::kNumbers) return Numbers(builder, input, shape);
  Port& port = imported.inputs.emplace_back(PortOf(input, options));
  const DType type = port.dtype;
  const Value x = Input(builder, input.name, type, shape, {.keep_types = port.is_wide});
  if (!intake.is_computed) {
    port = FixedPort(input.name, x, options);
    return x;
  }
  port.shape = Unguarded(shape);
  port.axes.clear();
  if (intake.form == Intake::Form::kShape) return builder.StandIn(type, Part(shape, 0, x.rank() - 1));
  return StandingFor(x, intake.stands_for);
}

// Arithmetic may have left a float wider than the file declares it.
Value AsOutput(Value x, const Declaration& declaration, const Options& options) {
  const DType declared = TypeOf(declaration.element);
  const DType computed = TypeInFile(x, options.floats);
  const DType type = IsFloat(computed) && IsFloat(declared) ? declared : computed;
  RequirePortable(type, "output", declaration, options.keep_types);
  if (declared != kUnknown && declared != type)
    Invalid("output {} is declared as {}, but is {}", Quote(declaration.name), Name(declared), x.Describe());
  return Cast(x, PortType(type, options));
}

// The inputs or the outputs that are not state.
std::span<const Declaration> Ports(const std::vector<Declaration>& all, const Options& options) {
  return std::span(all).first(all.size() - options.state.size());
}

// Makes an input that has a default value a plain one.
void Override(File& file, const std::string& name) {
  const auto input = std::ranges::find(file.optional_inputs, name, &Declaration::name);
  if (input == file.optional_inputs.end())
    throw Refusal{{ErrorCode::kIncompatible, Format("the model has no optional input {}", Quote(name))}};
  file.graph.inputs.push_back(std::move(*input));
  file.optional_inputs.erase(input);
  std::erase_if(file.graph.initializers, [&](const Tensor& tensor) { return tensor.name == name; });
}

bool IsFp16Already(const Graph& graph) {
  std::set<DType> types;
  for (const Tensor& tensor : graph.initializers) types.insert(TypeOf(tensor.element));
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Declaration& port : *ports) {
      if (!port.intake.is_computed) types.insert(TypeOf(port.element));
    }
  }
  return types.contains(kFp16) && !types.contains(kFp32);
}

// Gives the values that the stage must compute, and adds their ports to `imported`.
Values EndStage(Scope::Import& import, const Options& options, Imported& imported) {
  auto [file, crossings] =
      import.cutter.Cut([&](const std::string& name) { return Scope::FindInMain(import, name); });
  NextStage next{.digest = DigestOf(file.graph), .reason = Joined(import.cutter.Reasons())};
  Values outputs;
  for (const auto& [input, source, value] : crossings) {
    (input.intake.form == Intake::Form::kNumbers ? next.numbers : next.tensors)
        .push_back(PortOf(input, options));
    next.sources.push_back(source.value_or(import.file.graph.inputs.size() + outputs.size()));
    if (source) continue;
    outputs.push_back(value);
    imported.outputs.push_back(FixedPort(input.name, value, {}));
  }
  next.file = std::make_shared<const File>(std::move(file));
  imported.next = std::make_shared<const NextStage>(std::move(next));
  return outputs;
}

Imported ImportOrThrow(const File& file, std::span<const Shape> shapes, const Options& options) {
  Builder builder(*file.constants, options.env);
  Imported imported;
  tosa::HostTypes types;
  Values inputs;
  for (const Declaration& input : Ports(file.graph.inputs, options))
    inputs.push_back(TakeInput(builder, input, shapes[inputs.size()], options, imported));
  for (const Port& port : imported.inputs) types.inputs.push_back(MarkedType(port));
  Scope::Import import{file, options.floats, builder,
                       /*may_cut=*/options.keep_types && options.state.empty()};
  std::vector<StateVariable> variables;
  Values state;
  for (const Declaration& input : std::span(file.graph.inputs).last(options.state.size())) {
    const DType floats = import.uses.InMain().Of(input.name).is_state ? DType::kFp32 : options.floats;
    state.push_back(variables.emplace_back(builder, file, input, floats).value());
  }
  Values outputs = Scope::RunMain(import, inputs, state);
  if (import.cutter.cuts()) {
    outputs = EndStage(import, options, imported);
    if (outputs.empty()) return imported;
  } else {
    for (size_t next = outputs.size() - state.size(); const StateVariable& variable : variables)
      variable.Write(outputs[next++]);
    outputs.resize(outputs.size() - state.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = AsOutput(outputs[i], file.graph.outputs[i], options);
      imported.outputs.push_back(FixedPort(file.graph.outputs[i].name, outputs[i], options));
    }
  }
  std::vector<std::string> names;
  for (size_t i = 0; const Port& port : imported.outputs) {
    Value& x = outputs[i++];
    names.push_back(port.name);
    imported.output_shapes.push_back(x.shape());
    types.outputs.push_back(MarkedType(port));
    x = Output(x, port);
  }
  imported.graph = std::move(builder).Finish(outputs, names);
  tosa::MarkHostTypes(imported.graph, types);
  if (options.floats == kFp16 && !IsFp16Already(file.graph)) tosa::MarkOverflowAsError(imported.graph);
  return imported;
}

}  // namespace

Result<Parsed> Parse(const tosa::SharedBytes& bytes, const std::string& path, const Options& options) {
  return Catching([&] {
    const uint64_t held = options.may_split ? ProgramLimits{}.max_memory_bytes : kMaxFileBytes;
    const uint64_t most = options.floats == kFp32 ? held : 2 * held;
    Parsed parsed;
    DataFiles data_files(path, options.maps_data);
    File file = ReadFile(bytes, data_files, most);
    parsed.data_files = data_files.stamps();
    for (const std::string& name : options.overrides) Override(file, name);
    MoveStateToEnd(file, options.state, options.shapes);
    for (const Declaration& input : file.optional_inputs)
      parsed.optional_inputs.push_back(PortOf(input, options));
    parsed.metadata = std::exchange(file.metadata, {});
    parsed.constants = file.constants;
    parsed.file = std::make_shared<const File>(std::move(file));
    const Graph& graph = parsed.file->graph;
    Require(!Ports(graph.outputs, options).empty(), "the ONNX model has no output");
    for (const Declaration& input : std::span(graph.inputs).last(options.state.size()))
      RequirePortable(TypeOf(input.element), "variable", input, /*keeps_types=*/false);
    for (const Declaration& input : Ports(graph.inputs, options)) {
      Require(!input.name.empty(), "an input has no name");
      RequirePortable(TypeOf(input.element), "input", input, options.keep_types);
      parsed.inputs.push_back(PortOf(input, options));
    }
    for (const Declaration& output : Ports(graph.outputs, options)) {
      Require(!output.name.empty(), "an output has no name");
      parsed.outputs.push_back(PortOf(output, options));
    }
    return parsed;
  });
}

Result<> CheckOperators(const File& file) {
  const std::vector<Error> errors = RefuseUnknownOperators(file);
  if (errors.empty()) return {};
  return std::unexpected(Joined(errors));
}

Result<Imported> Import(const File& file, std::span<const Shape> shapes, const Options& options) {
  return Catching([&] { return ImportOrThrow(file, shapes, options); });
}

}  // namespace tosavk::onnx

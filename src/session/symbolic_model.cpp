#include "session/symbolic_model.h"

#include <map>
#include <ranges>

#include "backend/budget.h"
#include "backend/symbolic_program.h"
#include "compiler/compile.h"
#include "compiler/failure.h"
#include "session/model_state.h"
#include "vulkan/runtime.h"

namespace tosavk {
namespace {

bool IsOpen(const Port& port, size_t axis) {
  return !port.has_rank || (axis < port.shape.size() && port.shape[axis] == kOpenSize);
}

// A dimension is never negative, so such a number is the negation of one.
bool IsNegated(int64_t number) { return number < 0 && number >= -INT32_MAX; }

// Escaped, but not in quotes.
std::string Escape(const std::string& name) {
  const std::string quoted = Quote(name);
  return quoted.ends_with('"') ? quoted.substr(1, quoted.size() - 2) : quoted;
}

}  // namespace

Dimensions::Dimensions(std::span<const Port> inputs, Shapes shapes) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].has_rank) ranks.push_back(shapes[i].size());
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (IsOpen(inputs[i], axis)) values.push_back(shapes[i][axis]);
    }
  }
  for (const int64_t number : shapes.subspan(inputs.size()) | std::views::join) {
    ranks.push_back(IsNegated(number));
    values.push_back(IsNegated(number) ? -number : number);
  }
}

ShapeClass::ShapeClass(std::span<const Port> ports, Shapes shapes, bool is_fixed)
    : ranks(Dimensions(ports, shapes).ranks), env(std::make_shared<ShapeEnv>()) {
  std::map<std::string, Sizes> by_name;  // The different sizes that axes of each name have.
  for (const Port& port : ports) {
    Sizes& sizes = inputs.emplace_back(SizesOf(port.IsFixed() ? port.shape : shapes[inputs.size()]));
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (is_fixed || !IsOpen(port, axis)) continue;
      const std::string name = axis < port.axes.size() ? port.axes[axis] : "";
      sizes[axis] = env->AddDimension(
          Format("{}[{}]{}", Escape(port.name), axis, name.empty() ? "" : " " + Quote(name)),
          sizes[axis].Pin());
      if (name.empty()) continue;
      // A name is only a hint that they are equal: exporters reuse names, and other runtimes ignore them.
      env->SetCause("the axes named " + Quote(name));
      if (!std::ranges::contains(by_name[name], sizes[axis])) by_name[name].push_back(sizes[axis]);
    }
  }
  for (const std::vector<int64_t>& numbers : shapes.subspan(ports.size())) {
    Sizes& sizes = inputs.emplace_back(SizesOf(numbers));
    for (size_t i = 0; i < sizes.size() && !is_fixed; ++i) {
      const int sign = IsNegated(numbers[i]) ? -1 : 1;
      sizes[i] = sign * env->AddDimension("a number that was read", sign * numbers[i]);
    }
  }
  env->Unify();
  env->SetCause("");
}

std::optional<SizeValues> ShapeClass::Bind(const Dimensions& dimensions) const {
  return dimensions.ranks == ranks ? env->Bind(dimensions.values) : std::nullopt;
}

SymbolicModel::SymbolicModel(Model model, Shapes shapes, bool is_fixed)
    : model_(std::move(model)),
      shapes_(shapes.begin(), shapes.end()),
      is_fixed_(is_fixed),
      class_(model_.inputs(), shapes, is_fixed) {
  source_.target = model_.options().target;
  source_.constants = StateOf(model_).constants;
  source_.make = [this]() -> Result<tosa::Graph> {
    if (const std::lock_guard lock(mutex_); first_) return *std::exchange(first_, std::nullopt);
    return std::move(TRY(ImportAnew()).graph);
  };
}

Result<std::unique_ptr<SymbolicModel>> SymbolicModel::Import(const Model& model, Shapes shapes,
                                                             bool is_fixed) {
  auto symbolic = std::make_unique<SymbolicModel>(model, shapes, is_fixed);
  onnx::Imported made = TRY(symbolic->ImportAnew());
  symbolic->first_ = std::move(made.graph);
  symbolic->inputs_ = std::move(made.inputs);
  symbolic->outputs_ = std::move(made.outputs);
  symbolic->next_ = std::move(made.next);
  return symbolic;
}

Result<> SymbolicModel::RequireWhole() const {
  if (next_) return std::unexpected(next_->reason);
  return {};
}

Result<onnx::Imported> SymbolicModel::ImportAnew() {
  ShapeClass fresh(model_.inputs(), shapes_, is_fixed_);
  onnx::Imported made = TRY(backend::AsUnsupported(StateOf(model_).ImportSymbolic(fresh.inputs, fresh.env)));
  fresh.outputs = std::move(made.output_shapes);
  const std::lock_guard lock(mutex_);
  class_ = std::move(fresh);
  return made;
}

bool MayFallBack(const Error& error) {
  // These depend on the moment, and which plan runs a shape must not.
  if (error.code == ErrorCode::kDeadlineExpired || error.code == ErrorCode::kDeviceLost ||
      error.external_domain == vulkan::kVulkanDomain || backend::LacksRoom(error))
    return false;
  // Tests must see every fault of the compiler.
  const bool is_bug =
      error.external_domain == compiler::kCompilerDomain || error.external_domain == vulkan::kGlslDomain;
  return !(is_bug && compiler::VerifiesByDefault());
}

std::string FallbackNote(const Error& error) { return "the plan serves this shape alone: " + error.message; }

}  // namespace tosavk

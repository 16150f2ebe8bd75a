#include "onnx/stages/cut.h"

#include "onnx/algebra/words.h"
#include "onnx/file/order.h"
#include "onnx/stages/inline.h"
#include "onnx/table.h"

namespace tosavk::onnx {
namespace {

using Form = Intake::Form;

constexpr int kMaxTracedNodes = 64;
// Of an input whose elements are all read, though only some may set sizes.
constexpr int64_t kMaxListed = 8;

bool ReadsOnlyShape(const Node& node) { return node.op == "Shape" || node.op == "Size"; }

bool HasGraph(const Node& node) {
  return std::ranges::any_of(node.attributes, [](const Attribute& each) { return each.graph != nullptr; });
}

bool IsRandom(const Node& node) {
  return std::ranges::contains(operators::Random(), node.op, &Operator::name);
}

// Whether a device can hold it.
bool CanCross(Value x) {
  return x && x.type() != DType::kUnknown && x.type() != DType::kFp64 && StorageBits(x.type()) != 4;
}

Element ElementOf(DType type) {
  int32_t number = 1;
  while (TypeOf(Element{number}) != type) ++number;
  return Element{number};
}

// Leaves open the sizes that vary within the class, and gives one name to those that are the same.
void DeclareShape(const Shape& shape, std::map<Size::Id, size_t>& names, Declaration& input) {
  input.shape.emplace();
  input.axes.clear();
  for (const Size& size : shape) {
    input.shape->push_back(size.IsFixed() ? size.Pin() : kOpenSize);
    input.axes.push_back(
        size.IsFixed() ? "" : Format("n{}", names.emplace(size.id(), names.size()).first->second));
  }
}

// The names of which a graph needs more than the shape.
std::set<std::string_view> NeededWhole(const Graph& graph) {
  std::set<std::string_view> names;
  for (const Declaration& output : graph.outputs) names.insert(output.name);
  for (const Node& node : graph.nodes) {
    if (!ReadsOnlyShape(node)) std::ranges::copy(NamesUsedBy(node), std::inserter(names, names.end()));
  }
  return names;
}

}  // namespace

bool Cutter::Waits(const Node& node) {
  if (!cuts() || std::ranges::none_of(NamesUsedBy(node), [&](auto name) { return missing_.contains(name); }))
    return false;
  LeaveOut(node);
  return true;
}

void Cutter::Defer(const Node& node, Deferral deferral) {
  deferrals_.emplace(&node, std::move(deferral));
  LeaveOut(node);
}

void Cutter::LeaveOut(const Node& node) {
  left_out_.insert(&node);
  missing_.insert(node.outputs.begin(), node.outputs.end());
  missing_.erase("");
}

std::vector<Error> Cutter::Reasons() const {
  std::vector<Error> reasons;
  for (const auto& [node, deferral] : deferrals_) reasons.push_back(deferral.error);
  return reasons;
}

void Cutter::Index() {
  if (!producers_.empty()) return;
  for (const Node& node : file_.graph.nodes) {
    for (const std::string& name : node.outputs) producers_[name] = &node;
  }
  for (size_t i = 0; const Declaration& input : file_.graph.inputs) inputs_[input.name] = i++;
}

const Declaration* Cutter::InputNamed(const std::string& name) const {
  const auto found = inputs_.find(name);
  return found == inputs_.end() ? nullptr : &file_.graph.inputs[found->second];
}

bool Cutter::IsGiven(const std::string& name) const {
  const Declaration* input = InputNamed(name);
  return input && !input->intake.is_computed;
}

bool Cutter::IsPickedByInput(const Node& node, const Lookup& find) {
  if (node.op != "If" || node.inputs.empty()) return false;
  const Value condition = find(node.inputs[0]);
  if (!condition || condition.on_host() || !Same(condition.count(), 1)) return false;
  Index();
  Names roots;
  int budget = kMaxTracedNodes;
  Trace(node.inputs[0], find, roots, budget);
  return std::ranges::all_of(roots, [&](const std::string& root) { return IsGiven(root); });
}

// Finds the values to read so that the host knows `name`. Going back through arithmetic on a few integers
// lets one number serve all the shapes that are made of it. A comparison has fewer classes than its operands,
// so it is passed only if that spares the device a stage.
void Cutter::Trace(const std::string& name, const Lookup& find, Names& roots, int& budget) const {
  const auto producer = producers_.find(name);
  const Node* node = producer == producers_.end() || --budget < 0 ? nullptr : producer->second;
  const Operator* row = node && !node->row && !file_.FunctionOf(*node) ? FindOperator(node->op) : nullptr;
  const Value result = find(name);
  Names inner;
  const auto passes = [&](const std::string& input) {
    const Value x = find(input);
    if (!x) return true;
    if (!CanCross(x) || !x.count().IsFixed()) return false;
    if (x.on_host()) return x.count() <= kMaxListed;
    if (IsFloat(x.type()) && row->flow != Flow::kMove) return false;
    const bool is_list = IsGiven(input) && IsInteger(x.type()) && x.count() <= kMaxListed;
    if (!is_list && !AlwaysAtMost(x.count(), result.count())) return false;
    Trace(input, find, inner, budget);
    return true;
  };
  if (row && row->flow != Flow::kOther && row->flow != Flow::kIndexed &&
      std::ranges::all_of(node->inputs, passes) && !inner.empty() &&
      (result.type() != DType::kBool ||
       std::ranges::all_of(inner, [&](const std::string& root) { return IsGiven(root); }))) {
    roots.merge(inner);
  } else {
    roots.insert(name);
  }
}

// Makes `rest` the whole graph, if something can be settled with no device. Then only inputs stay in `read`.
bool Cutter::Rewrite(Names& read, const Lookup& find, File& rest) const {
  const auto is_inlined = [](const auto& entry) { return std::holds_alternative<Inline>(entry.second.need); };
  Names inputs = read;
  std::erase_if(inputs, [&](const std::string& name) { return !InputNamed(name) || find(name).on_host(); });
  if (inputs.empty() && std::ranges::none_of(deferrals_, is_inlined)) return false;
  read = std::move(inputs);
  Prefixes prefixes(file_.graph);
  for (const Node& node : file_.graph.nodes) {
    if (const auto found = deferrals_.find(&node); found != deferrals_.end() && is_inlined(*found)) {
      AppendInlined(file_, node, *std::get<Inline>(found->second.need).graph, prefixes.Next(), rest);
    } else {
      rest.graph.nodes.push_back(node);
    }
  }
  return true;
}

// The nodes that were left out, and those that are imported again. `added` gets the inputs of the nodes that
// resume, and `varying` those of them whose shapes may change.
std::vector<Node> Cutter::Remainder(const Names& read, const Lookup& find,
                                    std::map<std::string, Value>& added, Names& varying) const {
  std::set<std::string_view> constants = {""};  // With all that follows from sizes.
  constants.insert(read.begin(), read.end());
  for (const Tensor& tensor : file_.graph.initializers) constants.insert(tensor.name);
  for (const Declaration& input : file_.graph.inputs) {
    if (input.intake.form == Form::kNumbers) constants.insert(input.name);
  }
  Prefixes prefixes(file_.graph);
  std::vector<Node> nodes;
  for (const Node& node : file_.graph.nodes) {
    if (left_out_.contains(&node)) {
      Node& copy = nodes.emplace_back(node);
      const auto found = deferrals_.find(&node);
      const auto* resume = found == deferrals_.end() ? nullptr : std::get_if<Resume>(&found->second.need);
      if (!resume) continue;
      copy.row = resume->row;
      copy.inputs.clear();
      for (const std::string prefix = prefixes.Next(); const Value x : resume->inputs) {
        const std::string& name =
            copy.inputs.emplace_back(x ? Format("{}{}", prefix, copy.inputs.size()) : "");
        if (x) added[name] = x;
        if (resume->repeats) varying.insert(name);
      }
      continue;
    }
    const auto any_output = [&](const auto& holds) {
      return std::ranges::any_of(node.outputs,
                                 [&](const std::string& name) { return !name.empty() && holds(name); });
    };
    if (node.row || any_output([&](const std::string& name) { return read.contains(name); })) continue;
    // These may draw random numbers, which would differ the second time.
    const bool may_draw =
        (HasGraph(node) || file_.FunctionOf(node) || IsRandom(node)) &&
        any_output([&](const std::string& name) { return CanCross(find(name)) && !find(name).on_host(); });
    const bool is_constant =
        ReadsOnlyShape(node) || (!may_draw && std::ranges::all_of(NamesUsedBy(node), [&](auto name) {
          return constants.contains(name);
        }));
    if (is_constant) constants.insert(node.outputs.begin(), node.outputs.end());
    if (is_constant || any_output([&](const std::string& name) { return !CanCross(find(name)); }))
      nodes.push_back(node);
  }
  return nodes;
}

// Without its shape.
Cutter::Crossing Cutter::Cross(const std::string& name, Value x, Form form) const {
  if (const Declaration* input = InputNamed(name);
      input && (form != Form::kShape || input->intake.form == form)) {
    Crossing crossing{*input, inputs_.at(name), x};
    crossing.input.intake.form = form;
    return crossing;
  }
  if (!CanCross(x))
    Unsupported("{} is no tensor that a device holds, and a shape before its use depends on data",
                Quote(name));
  if (form == Form::kShape) x = x.builder().Empty(DType::kInt8, Join({x.shape(), {0}}));
  const Intake intake{
      .form = form, .is_computed = true, .is_narrow = !IsWide(x), .stands_for = x.state().stands_for};
  return {{.name = name, .element = ElementOf(x.type()), .intake = intake}, std::nullopt, x};
}

Cutter::Rest Cutter::Cut(const Lookup& find) {
  Index();
  Names read, varying;
  for (const auto& [node, deferral] : deferrals_) {
    int budget = kMaxTracedNodes;
    if (const auto* wanted = std::get_if<ReadBack>(&deferral.need)) Trace(wanted->name, find, read, budget);
  }
  Rest rest{file_};
  Graph& graph = rest.file.graph;
  graph.nodes.clear();
  graph.inputs.clear();
  graph.values.clear();
  std::map<std::string, Value> added;
  const bool computes = !Rewrite(read, find, rest.file);
  if (computes) graph.nodes = Remainder(read, find, added, varying);
  for (const Node& node : graph.nodes) {
    if (node.row && added.contains(node.inputs.at(0))) read.insert(node.inputs[0]);
  }
  // A default of an input would hide that it is one.
  std::erase_if(graph.initializers,
                [&](const Tensor& tensor) { return InputNamed(tensor.name) || read.contains(tensor.name); });
  Order(graph);

  const std::set<std::string_view> whole = NeededWhole(graph);
  std::map<Size::Id, size_t> axis_names;
  for (const std::string& name : graph.captures) {
    const Value x = added.contains(name) ? added[name] : find(name);
    const Declaration* input = InputNamed(name);
    const bool is_size =
        x && x.on_host() && x.count() > 0 && x.count() <= kMaxReadBack && IsInteger(x.type());
    Form form = input                                ? input->intake.form
                : is_size && !varying.contains(name) ? Form::kNumbers
                                                     : Form::kTensor;
    if (read.contains(name)) form = Form::kNumbers;
    if (form == Form::kTensor && computes && !whole.contains(name)) form = Form::kShape;
    Crossing& crossing = rest.crossings.emplace_back(Cross(name, x, form));
    const Shape shape = form == Form::kNumbers ? SizesOf(Pin(x.shape()))
                        : form == Form::kShape ? Join({x.shape(), {0}})
                                               : x.shape();
    DeclareShape(shape, axis_names, crossing.input);
    if (form == Form::kTensor && varying.contains(name)) {
      std::ranges::fill(*crossing.input.shape, kOpenSize);
      crossing.input.axes.clear();
    }
  }
  std::ranges::stable_partition(
      rest.crossings, [](const Crossing& each) { return each.input.intake.form != Form::kNumbers; });
  graph.captures.clear();
  for (const Crossing& crossing : rest.crossings) graph.inputs.push_back(crossing.input);
  return rest;
}

}  // namespace tosavk::onnx

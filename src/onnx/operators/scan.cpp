#include "onnx/operators/scan.h"

#include <ranges>

#include "onnx/file/order.h"
#include "onnx/operators/iterate.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

int64_t Entry(const Call& c, std::string_view list, size_t i) {
  if (!c.Find(list)) return 0;
  const Integers entries = c.Ints(list);
  if (i >= entries.size()) Invalid("its attribute {} is too short", list);
  return entries[i];
}

// Each along its first axis, in the order of the iterations.
Values SequencesOf(const Call& c) {
  const int64_t scanned = c.Int("num_scan_inputs"), carried = std::ssize(c.inputs) - scanned;
  Require(scanned > 0 && carried >= 0, "num_scan_inputs does not fit its inputs");
  Values sequences;
  for (int64_t i = 0; i < scanned; ++i) {
    const Value sequence = MoveAxis(c[carried + i], Entry(c, "scan_input_axes", i), 0);
    sequences.push_back(Entry(c, "scan_input_directions", i) != 0 ? Reverse(sequence, 0) : sequence);
    Require(sequence.dim(0) == sequences[0].dim(0), "its sequences differ in length");
  }
  return sequences;
}

// The other way, for what the iterations emitted.
Values Arranged(const Call& c, Values emitted) {
  for (size_t i = 0; Value& rows : emitted) {
    if (Entry(c, "scan_output_directions", i) != 0) rows = Reverse(rows, 0);
    rows = MoveAxis(rows, 0, Entry(c, "scan_output_axes", i++));
  }
  return emitted;
}

// The sequences, and then their length.
Values BeforeLoop(const Call& c) {
  Values results = SequencesOf(c);
  results.push_back(Scalar(c.b, DType::kInt64, results[0].dim(0)));
  return results;
}

Values AfterLoop(const Call& c) { return Arranged(c, c.inputs); }

constexpr Operator kBeforeLoop{"Scan", BeforeLoop, Precision::kAsGiven, Flow::kOther, {}, Role::kTyped};
constexpr Operator kAfterLoop{"Scan", AfterLoop, Precision::kAsGiven, Flow::kOther, {}, Role::kTyped};

// It takes the iteration and a condition first, and gathers its own elements of the sequences.
Graph LoopBody(Graph body, std::span<const std::string> sequences, const std::string& prefix) {
  const std::string iteration = prefix + "iteration", condition = prefix + "condition";
  for (const std::string& sequence : std::views::reverse(sequences)) {
    body.nodes.push_back(
        {.op = "Gather", .inputs = {sequence, iteration}, .outputs = {body.inputs.back().name}});
    body.inputs.pop_back();
  }
  body.inputs.insert(body.inputs.begin(), {{iteration}, {condition}});
  body.outputs.insert(body.outputs.begin(), {condition});
  body.captures.clear();
  Order(body);
  return body;
}

}  // namespace

Values Scan(const Call& c) {
  if (c.opset < 9) Unsupported("its form in opset 8 is not supported");
  const Values sequences = SequencesOf(c), state(c.inputs.begin(), c.inputs.end() - std::ssize(sequences));
  Values results = Iterate(c.b, sequences[0].dim(0), state, [&](Value iteration, Values arguments) {
    for (const Value sequence : sequences) arguments.push_back(Take(sequence, 0, iteration));
    return c.Run("body", arguments);
  });
  const auto emitted = results.begin() + std::ssize(state);
  std::ranges::copy(Arranged(c, {emitted, results.end()}), emitted);
  return results;
}

std::vector<Node> ScanAsLoop(const Node& node, const Graph& body, const std::string& prefix) {
  // `Scan` has checked this, and the number of the body's inputs.
  const int64_t scanned =
      std::ranges::find(node.attributes, "num_scan_inputs", &Attribute::name)->integers[0];
  const size_t carried = node.inputs.size() - scanned;
  Node before = node;
  if (node.name.empty()) before.name = node.outputs.at(0);
  std::erase_if(before.attributes, [](const Attribute& attribute) { return attribute.graph != nullptr; });
  before.outputs.clear();
  Node after = before, loop{.name = before.name, .op = "Loop", .inputs = {prefix + "length", ""}};
  before.row = &kBeforeLoop;
  after.row = &kAfterLoop;
  after.inputs.clear();
  for (int64_t i = 0; i < scanned; ++i) before.outputs.push_back(Format("{}sequence{}", prefix, i));
  loop.attributes = {
      {.name = "body", .graph = std::make_shared<Graph>(LoopBody(body, before.outputs, prefix))}};
  before.outputs.push_back(loop.inputs[0]);
  loop.inputs.insert(loop.inputs.end(), node.inputs.begin(), node.inputs.end() - scanned);
  loop.outputs = node.outputs;
  for (size_t i = carried; i < node.outputs.size(); ++i) {
    after.outputs.push_back(std::exchange(loop.outputs[i], Format("{}emitted{}", prefix, i)));
    after.inputs.push_back(loop.outputs[i]);
  }
  return {before, loop, after};
}

}  // namespace tosavk::onnx::operators

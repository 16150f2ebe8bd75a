#include "onnx/operators/staged_loop.h"

#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// Between iterations, the inputs of the node are: whether there is another, its number, the state, what has
// been emitted, whether the body's condition counts, and the limit. After a body they are the same, but with
// its condition and its state, and what it emitted follows.
constexpr ptrdiff_t kState = 2;

const Graph& BodyOf(const Call& c) {
  const Attribute* body = c.Find("body");
  Require(body && body->graph, "its attribute body must be a graph");
  Require(
      body->graph->inputs.size() >= kState && body->graph->outputs.size() + 1 >= body->graph->inputs.size(),
      "its body has too few inputs or outputs");
  return *body->graph;
}

// Of the state and what is emitted.
ptrdiff_t ResultsOf(const Graph& body) { return std::ssize(body.outputs) - 1; }

Values Decide(const Call& c) {
  const Graph& body = BodyOf(c);
  if (c[0].At(0) != 0)
    throw Deferral{{{ErrorCode::kUnsupported, "its iterations depend on data"}}, Inline{&body}};
  Values results(c.inputs.begin() + kState, c.inputs.begin() + kState + ResultsOf(body));
  if (results.empty() || results.back()) return results;
  results.resize(body.inputs.size() - kState);
  return WithoutIterations(c, results);
}

constexpr Operator kDecide{"Loop", Decide, Precision::kAsGiven, Flow::kOther, {}, Role::kTyped};

[[noreturn]] void Wait(Values inputs, Error why) {
  inputs[0] = inputs[0] & (inputs[1] < Cast(inputs.back(), kInt64));
  throw Deferral{{std::move(why)}, Resume{&kDecide, std::move(inputs), /*repeats=*/true}};
}

Values Advance(const Call& c) {
  const Graph& body = BodyOf(c);
  const size_t first_row = body.inputs.size(), rows_end = kState + ResultsOf(body), own = rows_end + 2;
  Values next(c.inputs.begin(), c.inputs.begin() + static_cast<ptrdiff_t>(own));
  Require(c[0].type() == kBool, "its condition must be a bool");
  next[0] = Reshape(c[0], {}) | ~c[rows_end];
  next[1] = Cast(Saturate(c[1]) + 1, kInt64);
  for (size_t i = first_row; i < rows_end; ++i) {
    const Value row = Unsqueeze(c[own + i - first_row], 0);
    next[i] = StandingFor(next[i] ? Concat({next[i], row}, 0) : row, row.state().stands_for);
  }
  Wait(std::move(next), {ErrorCode::kUnsupported, "its iterations depend on data"});
}

constexpr Operator kAdvance{"Loop", Advance, Precision::kAsGiven, Flow::kOther, {}, Role::kTyped};

}  // namespace

void StageLoop(const Call& c, Value limit, Value goes_on, const Values& state, Error why) {
  const Graph& body = BodyOf(c);
  Require(body.inputs.size() == kState + state.size(), "its body does not take its state");
  if (std::ranges::any_of(state, [](Value x) { return !x || x.type() == kUnknown; }))
    Unsupported("a sequence or an optional value depends on data");
  Values inputs = {goes_on, c.b.Scalar(kInt64, 0)};
  inputs.insert(inputs.end(), state.begin(), state.end());
  inputs.resize(kState + ResultsOf(body));
  inputs.insert(inputs.end(), {c.b.Scalar(kBool, c.Has(1)), limit});
  Wait(std::move(inputs), std::move(why));
}

std::vector<std::string> BodyArguments(const Node& node, const Graph& body) {
  std::vector<std::string> arguments(node.inputs.begin(), node.inputs.begin() + std::ssize(body.inputs));
  std::swap(arguments[0], arguments[1]);
  return arguments;
}

Node AfterIteration(Node node, const std::vector<std::string>& results) {
  const Graph& body = *std::ranges::find(node.attributes, "body", &Attribute::name)->graph;
  const auto emitted = results.begin() + std::ssize(body.inputs) - 1;
  node.row = &kAdvance;
  node.inputs[0] = results[0];
  std::copy(results.begin() + 1, emitted, node.inputs.begin() + kState);
  node.inputs.insert(node.inputs.end(), emitted, results.end());
  return node;
}

// An iteration that nothing uses tells the types and shapes of the rows. If there can be none, as over an
// empty tensor, the file's word is taken for them.
Values WithoutIterations(const Call& c, Values state) {
  const size_t carried = state.size();
  if (c.outputs() <= carried) return state;
  Values arguments = {c.b.Scalar(kInt64, 0), c.b.Scalar(kBool, 1)}, sample;
  arguments.insert(arguments.end(), state.begin(), state.end());
  try {
    sample = c.Run("body", arguments);
  } catch (const Refusal&) {
    sample.clear();
  } catch (const Refusals&) {
    sample.clear();
  }
  for (size_t i = carried + 1; i <= c.outputs(); ++i) {
    if (!sample.empty()) {
      state.push_back(c.b.Empty(sample.at(i).type(), Join({{0}, sample[i].shape()})));
      continue;
    }
    const Declaration& row = BodyOf(c).outputs.at(i);
    if (TypeOf(row.element) == kUnknown)
      Unsupported("it takes no iteration, and the type of what it emits is unknown");
    Shape shape = {0};
    for (const int64_t size : row.shape.value_or(Integers{})) shape.push_back(std::max<int64_t>(size, 0));
    state.push_back(c.b.Empty(TypeOf(row.element), shape));
  }
  return state;
}

}  // namespace tosavk::onnx::operators

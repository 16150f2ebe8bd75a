#include "onnx/operators/einsum.h"

#include "onnx/operators/products.h"

namespace tosavk::onnx::operators {
namespace {

// A letter's code, or for the axes of an ellipsis -1, -2 and so on, from the right.
using Labels = Integers;

struct Operand {
  Value tensor;
  Labels labels;

  int64_t AxisOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  bool Has(int64_t label) const { return std::ranges::contains(labels, label); }
  void Drop(int64_t axis) {
    tensor = Squeeze(tensor, axis);
    labels.erase(labels.begin() + axis);
  }
  Value In(const Labels& order) const {
    Integers axes;
    for (const int64_t label : order) axes.push_back(AxisOf(label));
    return Transpose(tensor, axes);
  }
};

Labels Parse(std::string_view term, int64_t ellipsis_axes) {
  Labels labels;
  while (!term.empty()) {
    const bool is_ellipsis = term.starts_with("...");
    Require(is_ellipsis || std::isalpha(static_cast<unsigned char>(term[0])), "its equation is malformed");
    labels = Join({labels, is_ellipsis ? Between(-ellipsis_axes, 0) : Labels{term[0]}});
    term.remove_prefix(is_ellipsis ? 3 : 1);
    Require(labels.size() <= 64, "its equation is too long");
  }
  return labels;
}

// Takes the diagonal of axes that share a label, and drops axes of size 1, which broadcast.
Operand Simplified(Operand x) {
  for (int64_t axis = std::ssize(x.labels) - 1; axis >= 0; --axis) {
    const Size size = x.tensor.dim(axis);
    const int64_t twin = x.AxisOf(x.labels[axis]);
    if (twin != axis) {
      Require(x.tensor.dim(twin) == size, "two axes with one label differ in size");
      const Value pairs = MoveAxis(x.tensor, axis, twin + 1);
      const Shape flat = Join({Part(pairs.shape(), 0, twin), {size * size}, Part(pairs.shape(), twin + 2)});
      x.tensor = Unsqueeze(Slice(Reshape(pairs, flat), twin, 0, size, size + 1), axis);
    }
    if (twin != axis || size == 1) x.Drop(axis);
  }
  return x;
}

Operand SummedTo(Operand x, const Labels& needed) {
  for (int64_t axis = std::ssize(x.labels) - 1; axis >= 0; --axis) {
    if (std::ranges::contains(needed, x.labels[axis])) continue;
    x.tensor = Sum(Widen(x.tensor), {axis});
    x.Drop(axis);
  }
  return x;
}

Operand Contract(const Call& c, Operand a, Operand b, const Labels& needed) {
  a = SummedTo(a, Join({needed, b.labels}));
  b = SummedTo(b, Join({needed, a.labels}));
  Labels batch, rows, summed, columns;
  for (const int64_t label : a.labels)
    (!b.Has(label) ? rows : std::ranges::contains(needed, label) ? batch : summed).push_back(label);
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](int64_t label) { return !a.Has(label); });
  const auto sizes = [&](const Labels& labels) {
    Shape shape;
    for (const int64_t label : labels) {
      const Operand& owner = a.Has(label) ? a : b;
      shape.push_back(owner.tensor.dim(owner.AxisOf(label)));
      Require(!b.Has(label) || b.tensor.dim(b.AxisOf(label)) == shape.back(),
              "two axes with one label differ in size");
    }
    return shape;
  };
  const auto matrices = [&](const Operand& x, const Labels& down, const Labels& across) {
    return Reshape(x.In(Join({batch, down, across})),
                   {Product(sizes(batch)), Product(sizes(down)), Product(sizes(across))});
  };
  const Labels labels = Join({batch, rows, columns});
  return {Reshape(Multiply(c, matrices(a, rows, summed), matrices(b, summed, columns)), sizes(labels)),
          labels};
}

}  // namespace

Value Einsum(const Call& c) {
  const Attribute* attribute = c.Find("equation");
  Require(attribute && attribute->texts.size() == 1, "its attribute equation is missing");
  std::string equation = attribute->texts[0];
  c.b.Spend(std::ssize(equation));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);

  std::vector<Operand> operands;
  std::map<int64_t, int> uses;
  int64_t ellipsis_axes = 0;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int64_t unnamed = c[i].rank() - std::ssize(Parse(term, 0));
    const Labels labels = Parse(term, unnamed);
    Require(std::ssize(labels) == c[i].rank(), "its equation does not fit the rank of an input");
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    for (const int64_t label : labels) ++uses[label];
    operands.push_back(Simplified({c[i], labels}));
  }
  Require(terms.empty() && !operands.empty(), "its equation does not fit the number of inputs");
  Labels result;
  for (const auto& [label, count] : uses) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  if (arrow != std::string::npos) result = Parse(std::string_view(equation).substr(arrow + 2), ellipsis_axes);

  Operand x = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels needed = result;
    c.b.Spend(std::ssize(operands));
    for (const Operand& later : std::span(operands).subspan(i + 1))
      needed.insert(needed.end(), later.labels.begin(), later.labels.end());
    x = Contract(c, x, operands[i], needed);
  }
  x = SummedTo(x, result);
  for (const int64_t label : result) {
    Require(uses.contains(label), "its result has a label that no input has");
    if (!x.Has(label)) x = {Unsqueeze(x.tensor, 0), Join({{label}, x.labels})};
  }
  return Cast(x.In(result), c[0].type());
}

}  // namespace tosavk::onnx::operators

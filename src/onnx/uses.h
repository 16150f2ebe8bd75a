// What the values of a graph go on to be used for, where that changes how they are best computed.
#pragma once

#include <map>
#include <unordered_map>

#include "onnx/algebra/builder.h"

namespace tosavk::onnx {

// Each field is the most that any reader asks for.
struct Use {
  // How much of the last bit of a quotient or a root can be seen.
  enum class Sight : uint8_t {
    kSoftmax,  // Only through a softmax, or through sums and products on the way to one.
    kSquash,   // Only through Erf or Tanh.
    kPlain,
    kStep,  // It decides a floor, a comparison, a sine or the like.
  };

  // What must stay FP32 among narrow floats. Each but the first includes the value itself.
  enum class Width : uint8_t {
    kAny,
    kSinceProduct,     // What led to it since the last product or norm.
    kSinceActivation,  // Also the products that led to it since the last activation.
    kLogarithm,        // It leads to a logarithm, as a power spectrum does. Bounds are not yet activations.
    kPhase,            // It leads to a sine or to coordinates. Nothing is an activation before a product.
  };

  Sight sight = Sight::kSoftmax;
  Width width = Width::kAny;
  // It leads to a softmax or an exponential element by element, so it may be a huge mask.
  bool is_score = false;
  // It leads to the indices of a scatter, or to a NonZero. Exporters spell an assignment to a slice as a
  // scatter over a grid of indices as large as the slice, which the device would have to sort.
  bool is_index = false;
  // It leads to the state of a recurrence element by element, so a variable that holds it stays FP32.
  bool is_state = false;

  bool IsWide() const { return width != Width::kAny; }
  Use& operator|=(const Use& other);
  auto operator<=>(const Use&) const = default;
};

// Of the names in one graph, with those that it captures.
class Uses {
 public:
  Use Of(std::string_view name) const;
  // Of all its outputs together.
  Use Of(const Node& node) const;

 private:
  friend class UseFinder;

  std::unordered_map<std::string_view, Use> uses_;
};

// Walks graphs backwards, and into their functions and nested graphs. Its results last as long as it does.
class UseFinder {
 public:
  UseFinder(const File& file, Builder& builder) : file_(file), builder_(builder) {}

  const Uses& InMain();
  // Of a graph in an attribute of `node`, or of the function that it calls. `around` is of the node's graph.
  const Uses& Inside(const Node& node, const Uses& around, const Graph& graph, int depth = 0);

 private:
  const Uses& Walk(const Graph& graph, const std::vector<Use>& outputs, int depth);
  void PassThrough(const Node& node, const Graph& graph, Uses& uses, int depth);

  const File& file_;
  Builder& builder_;
  std::map<std::pair<const Graph*, std::vector<Use>>, Uses> found_;
};

// Of graphs and functions inside one another.
inline constexpr int kMaxNesting = 48;
// Ends an import that passes it.
void CheckNesting(int depth);

}  // namespace tosavk::onnx

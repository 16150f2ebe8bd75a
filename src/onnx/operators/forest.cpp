// All samples go down all trees at once, one level in each iteration of a loop. A table gives each node's
// successor for each outcome of its comparison, so all kinds of branch are alike, and a leaf leads to itself.
#include "onnx/operators/forest.h"

#include <array>
#include <map>
#include <set>

#include "onnx/algebra/interval.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// The feature is less than the threshold, equal, greater, or a NaN.
constexpr int64_t kOutcomes = 4;

struct Mode {
  std::string_view name;
  std::array<bool, kOutcomes> holds;
};
constexpr Mode kModes[] = {
    {"BRANCH_LEQ", {true, true, false, false}}, {"BRANCH_LT", {true, false, false, false}},
    {"BRANCH_GTE", {false, true, true, false}}, {"BRANCH_GT", {false, false, true, false}},
    {"BRANCH_EQ", {false, true, false, false}}, {"BRANCH_NEQ", {true, false, true, true}},
};

template <typename T>
std::vector<T> Column(const Call& c, const std::string& name, std::vector<T> Attribute::* list,
                      size_t length) {
  const Attribute* attribute = c.Find(name);
  if (!attribute || (attribute->*list).size() != length)
    Invalid("its attribute {} must have {} entries", name, length);
  return attribute->*list;
}

// Its nodes are numbered in the order of the attributes.
class Forest {
 public:
  explicit Forest(const Call& c) {
    const Integers trees = c.Ints("nodes_treeids");
    const auto integers = [&](const char* name) {
      return Column(c, name, &Attribute::integers, trees.size());
    };
    for (size_t i = 0; const int64_t id : integers("nodes_nodeids")) {
      Require(numbers_.try_emplace({trees[i], id}, i).second, "two nodes of a tree have one id");
      if (i == 0 || trees[i] != trees[i - 1]) roots.push_back(static_cast<int64_t>(i));
      ++i;
    }
    Require(!roots.empty(), "it has no trees");
    const Integers yes = integers("nodes_truenodeids"), no = integers("nodes_falsenodeids");
    const char* const missing = "nodes_missing_value_tracks_true";
    const Integers takes_nan = c.Find(missing) ? integers(missing) : Integers(trees.size());
    features = integers("nodes_featureids");
    const auto modes = Column(c, "nodes_modes", &Attribute::texts, trees.size());
    for (size_t i = 0; i < trees.size(); ++i) {
      if (modes[i] == "LEAF") {
        features[i] = 0;
        next.insert(next.end(), kOutcomes, static_cast<int64_t>(i));
        continue;
      }
      const Mode* mode = std::ranges::find(kModes, modes[i], &Mode::name);
      if (mode == std::end(kModes)) Invalid("a node has the mode {}", Quote(modes[i]));
      std::array holds = mode->holds;
      holds.back() |= takes_nan[i] != 0;
      for (const bool is_true : holds) {
        next.push_back(NumberOf(trees[i], is_true ? yes[i] : no[i]));
        Require(std::cmp_not_equal(next.back(), i), "a tree has a cycle");
      }
    }
  }

  int64_t NumberOf(int64_t tree, int64_t id) const {
    const auto found = numbers_.find({tree, id});
    if (found == numbers_.end()) Invalid("tree {} has no node {}", tree, id);
    return found->second;
  }

  // The most steps from a root to a leaf.
  int64_t Depth(Builder& b) const {
    std::set<int64_t> level(roots.begin(), roots.end());
    for (int64_t depth = 0;; ++depth) {
      Require(depth <= std::ssize(features), "a tree has a cycle");
      b.Spend(kOutcomes * std::ssize(level));
      for (const int64_t node : std::exchange(level, {})) {
        for (const int64_t child : std::span(next).subspan(node * kOutcomes, kOutcomes)) {
          if (child != node) level.insert(child);
        }
      }
      if (level.empty()) return depth;
    }
  }

  Integers roots, features, next;

 private:
  std::map<std::pair<int64_t, int64_t>, int64_t> numbers_;  // By tree and id.
};

// [nodes, targets].
Value WeightTable(const Call& c, const Forest& forest, const std::string& kind, int64_t targets) {
  const Integers ids = c.Ints(kind + "_ids");
  const Integers trees = Column(c, kind + "_treeids", &Attribute::integers, ids.size());
  const Integers nodes = Column(c, kind + "_nodeids", &Attribute::integers, ids.size());
  std::map<std::pair<int64_t, int64_t>, double> table;
  for (size_t i = 0; const float weight : Column(c, kind + "_weights", &Attribute::reals, ids.size())) {
    Require(ids[i] >= 0 && ids[i] < targets, "a leaf has a weight for no result");
    table[{forest.NumberOf(trees[i], nodes[i]), ids[i]}] += weight;
    ++i;
  }
  return c.b.Generate(kFp32, {forest.features.size(), targets}, [&](int64_t i) {
    const auto found = table.find({i / targets, i % targets});
    return found == table.end() ? 0 : found->second;
  });
}

}  // namespace

Value LeafWeights(const Call& c, Value x, std::string_view kind, int64_t targets) {
  for (const Attribute& attribute : c.node.attributes) {
    if (attribute.name.ends_with("_as_tensor"))
      Unsupported("its attribute {} is not supported", Quote(attribute.name));
  }
  Require(targets > 0, "it has no results");
  Builder& b = c.b;
  const Forest forest(c);
  const int64_t nodes = std::ssize(forest.features), depth = forest.Depth(b);
  const auto [least, most] = std::ranges::minmax(forest.features);
  Require(least >= 0 && most < x.dim(1), "a node tests a feature that its input lacks");
  const auto list = [&](const Integers& numbers) { return b.List(SizesOf(numbers), kInt32); };
  const auto values = Column(c, "nodes_values", &Attribute::reals, nodes);
  const Value thresholds = b.Generate(x.type(), {nodes}, [&](int64_t i) { return values[i]; });
  const Value features = list(forest.features), next = list(forest.next);

  const auto descend = [&](Value, Value node) {
    node = Within(node, {0, nodes - 1});
    const Value feature = TakeAlong(x, 1, Take(features, 0, node)), threshold = Take(thresholds, 0, node);
    const Value order = Cast(feature >= threshold, kInt32) + Cast(feature > threshold, kInt32);
    return Take(next, 0, node * kOutcomes + Select(IsNan(feature), kOutcomes - 1, order));
  };
  const Value reached = For(depth, Expand(list(forest.roots), {x.dim(0), forest.roots.size()}), descend);
  return Take(WeightTable(c, forest, std::string(kind), targets), 0, Within(reached, {0, nodes - 1}));
}

}  // namespace tosavk::onnx::operators

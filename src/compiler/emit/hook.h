// One generated GLSL function of a kernel: a load or store hook, or a whole body. It evaluates nodes
// at symbolic indices, loading the group's inputs and computing all else.
#pragma once

#include <functional>
#include <map>

#include "compiler/emit/access.h"

namespace tosavk::compiler {

class Hook {
 public:
  Hook(const EmitContext& context, const Group& group, Access& access, SizeArguments& sizes)
      : code(sizes),
        program_(context.program),
        slices_(context.slices),
        iterates_(context.iterates),
        checks_(context.checks),
        group_(group),
        access_(access) {}

  Code code;

  // A uint parameter that is below `extent`.
  Index Parameter(std::string name, const Size& extent) {
    return code.indices.Variable(std::move(name), extent);
  }

  Scalars Evaluate(NodeId id, const Elements& elements) { return Evaluate(id, elements, "0x0u"); }
  // `fill` in the elements whose guard is false.
  Scalars EvaluateOr(NodeId id, const Elements& elements, const Scalars& fill);
  // For each element, the statement that combines a reduction's term there into one of `results`, in turn.
  // With `start`, the term replaces the result.
  std::vector<std::string> Accumulate(const Node& node, const Elements& elements, const Scalars& results,
                                      bool start = false);

  // From here on element i of `id` is values[i % values.size()], whatever its index. Fusion has shown
  // that these are the elements which the group's nodes ask for.
  void Bind(NodeId id, Scalars values) { bound_[id] = std::move(values); }

  // Likewise, for elements that the group's nodes ask for in any order.
  void Bind(NodeId id, std::function<Scalar(const Index&)> look_up) { looked_up_[id] = std::move(look_up); }

  // Where the elements of a View or a Gather lie in its first operand.
  Elements SourcesOf(NodeId id, const Elements& elements);
  bool Computes(NodeId id) const { return group_.Computes(id); }

  // Starts the loads of what the group combines, element by element, with the results of its products
  // and reductions from `first` on. `elements` are of a tensor with `count` elements.
  void Prefetch(NodeId first, const Elements& elements, const Size& count);

  // From here on each of `guards` holds back the effects, but not the loads, of an equal share of the
  // elements.
  void GuardEffects(std::vector<std::string> guards) { effect_guards_ = std::move(guards); }

  // Evaluates an output of the group, and stores it or, for a check, reports it. Only where `guard` holds.
  void Store(NodeId id, const Elements& elements, const std::string& guard = {});

  // Stores these elements of a Scatter's updates.
  void Scatter(NodeId id, const Elements& elements, const std::string& guard = {});

  // Whether it calls note_fp16.
  bool tests_overflow() const { return tests_overflow_; }

  Index BeginLoop(const Size& iterations);
  void EndLoop();

 private:
  Scalars Evaluate(NodeId id, const Elements& elements, const std::string& fill);
  Scalars Compute(NodeId id, const Elements& elements, const std::string& fill);
  std::string EffectGuard(const Elements& elements, size_t i);
  void Report(NodeId check, const Elements& elements, const Scalars& fails);
  void TestOverflow(const Elements& elements, const Scalars& values);
  void LoadOnly(NodeId id, const Elements& elements);
  Scalars Map(const Node& node, const Elements& elements);
  Scalars Pad(const Node& node, const Elements& elements);
  Scalars Concat(const Node& node, const Elements& elements);
  // Where the elements of [outer, w, inner] lie in `domain`, for `indices` [outer, w].
  Elements LookUp(const Domain& domain, NodeId indices, const Elements& elements);
  Scalars SerialReduce(const Node& node, const Elements& elements);
  Index OffsetOf(NodeId view);

  const Program& program_;
  const std::span<const MovingSlice> slices_;
  const bool iterates_;
  const std::span<const NodeId> checks_;
  const Group& group_;
  Access& access_;
  std::map<NodeId, Scalars> bound_;
  std::map<NodeId, std::function<Scalar(const Index&)>> looked_up_;
  std::vector<std::string> effect_guards_;
  bool tests_overflow_ = false;
  size_t depth_ = 0;  // Of the calls to Evaluate.
  // One for each open loop.
  std::vector<std::map<std::tuple<NodeId, Elements, std::string>, Scalars>> known_{1};
};

// GLSL for `a` combined with `b`.
std::string Combine(Combiner combiner, std::string_view a, std::string_view b);

// An index from tensor data, kept below `extent` so that no value can reach outside its tensor.
Index Clamped(Code& code, const Scalar& index, const Size& extent);

}  // namespace tosavk::compiler

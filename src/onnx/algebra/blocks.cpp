// The builder's blocks: those of COND_IF and WHILE_LOOP, and the main one.
#include <set>

#include "onnx/algebra/algebra.h"
#include "tosa/operators.h"
#include "tosa/random_key.h"

namespace tosavk::onnx {
namespace {

using Ids = std::vector<tosa::ValueId>;

void DropUnused(tosa::Block& block) {
  std::set<tosa::ValueId> needed(block.outputs.begin(), block.outputs.end());
  std::vector<tosa::Operator> kept;
  for (auto op = block.operators.rbegin(); op != block.operators.rend(); ++op) {
    if (op->op != Op::kVariableWrite &&
        std::ranges::none_of(op->outputs, [&](tosa::ValueId id) { return needed.contains(id); }))
      continue;
    needed.insert(op->inputs.begin(), op->inputs.end());
    kept.push_back(std::move(*op));
  }
  block.operators.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

// Moves block `id` to the end of `kept`, and after it the blocks that it runs.
tosa::BlockId Collect(std::vector<tosa::Block>& all, tosa::BlockId id, std::vector<tosa::Block>& kept) {
  const auto place = static_cast<tosa::BlockId>(kept.size());
  kept.emplace_back();
  for (tosa::Operator& op : all[id].operators) {
    for (const tosa::Field& field : tosa::Info(op.op).fields) {
      if (const auto* member = std::get_if<tosa::BlockId tosa::Attributes::*>(&field))
        op.attributes.** member = Collect(all, op.attributes.**member, kept);
    }
  }
  kept[place] = std::move(all[id]);
  return place;
}

}  // namespace

// Empty tensors stay on the host, so no block takes or gives one.
Value Builder::Fresh(Value like) {
  if (!like || like.type() == DType::kUnknown) Unsupported("a sequence or an optional value depends on data");
  Value::State fresh = StandIn(like.type(), like.shape()).state();
  fresh.stands_for = like.state().stands_for;
  return Add(std::move(fresh));
}

tosa::ValueId Builder::Copy(tosa::ValueId id) {
  const tosa::ValueId copy = Define(graph_.values[id].type, graph_.values[id].shape);
  frames_.back().block.operators.push_back({Op::kIdentity, {id}, {copy}});
  return copy;
}

tosa::Block Builder::Nest(const Values& arguments, const Body& body, Values& results) {
  frames_.emplace_back();
  const std::unique_ptr<Builder, void (*)(Builder*)> close(this,
                                                           [](Builder* self) { self->frames_.pop_back(); });
  Values inputs;
  for (const Value argument : arguments) {
    inputs.push_back(Fresh(argument));
    if (argument.count() > 0) frames_.back().block.inputs.push_back(inputs.back().state().id);
  }
  results = body(inputs);
  for (const Value result : results) {
    if (Fresh(result).count() == 0) continue;
    const tosa::ValueId id = Copy(Id(result));
    frames_.back().block.outputs.push_back(id);
  }
  tosa::Block block = std::move(frames_.back().block);
  DropUnused(block);
  return block;
}

// Arm's reference model lets a block see nothing of the one around it. So what either block uses of that
// becomes a further input of both. Gives those values.
Ids Builder::PassCaptures(tosa::Block& first, tosa::Block& second) {
  std::set<tosa::ValueId> captures;
  for (const tosa::Block* block : {&first, &second}) {
    std::set<tosa::ValueId> own(block->inputs.begin(), block->inputs.end());
    for (const tosa::Operator& op : block->operators) {
      for (const tosa::ValueId id : op.inputs) {
        if (!own.contains(id) && !graph_.values[id].IsConstant()) captures.insert(id);
      }
      own.insert(op.outputs.begin(), op.outputs.end());
    }
  }
  for (tosa::Block* block : {&first, &second}) {
    std::map<tosa::ValueId, tosa::ValueId> inner;
    for (const tosa::ValueId id : captures)
      block->inputs.push_back(inner[id] = Define(graph_.values[id].type, graph_.values[id].shape));
    for (tosa::Operator& op : block->operators) {
      for (tosa::ValueId& id : op.inputs) id = inner.contains(id) ? inner[id] : id;
    }
  }
  return {captures.begin(), captures.end()};
}

tosa::BlockId Builder::Keep(tosa::Block block) {
  graph_.blocks.push_back(std::move(block));
  return static_cast<tosa::BlockId>(graph_.blocks.size() - 1);
}

Values Builder::If(Value condition, const Body& then_body, const Body& else_body) {
  Values results, others;
  tosa::Block yes = Nest({}, then_body, results), no = Nest({}, else_body, others);
  tosa::Operator op{Op::kCondIf, PassCaptures(yes, no)};
  op.inputs.insert(op.inputs.begin(), Id(condition));
  op.attributes.then_block = Keep(std::move(yes));
  op.attributes.else_block = Keep(std::move(no));
  for (Value& result : results) {
    result = Fresh(result);
    if (result.count() > 0) op.outputs.push_back(result.state().id);
  }
  frames_.back().block.operators.push_back(std::move(op));
  return results;
}

Values Builder::While(const Values& state, const Body& condition, const Body& body) {
  Values results, verdict;
  tosa::Block test = Nest(state, condition, verdict);
  iterations_.emplace_back();
  const std::unique_ptr<Values, void (*)(Values*)> close(&iterations_,
                                                         [](Values* open) { open->pop_back(); });
  const auto counting = [&](const Values& now) {
    Values next = body(now);
    if (const Value iteration = iterations_.back()) {
      frames_.back().block.inputs.push_back(iteration.state().id);
      next.push_back(iteration + 1);
    }
    return next;
  };
  tosa::Block step = Nest(state, counting, results);
  results.resize(state.size());
  tosa::Operator op{Op::kWhileLoop};
  for (size_t i = 0; i < state.size(); ++i) {
    results[i] = Fresh(state[i]);
    if (state[i].count() == 0) continue;
    op.inputs.push_back(Id(state[i]));
    op.outputs.push_back(results[i].state().id);
  }
  if (iterations_.back()) {
    op.inputs.push_back(Id(Scalar(DType::kInt32, 0)));
    op.outputs.push_back(Define(DType::kInt32, {}));
    test.inputs.push_back(Define(DType::kInt32, {}));
  }
  for (const tosa::ValueId id : PassCaptures(test, step)) {
    const tosa::Value value = graph_.values[id];
    step.outputs.push_back(Define(value.type, value.shape));
    step.operators.push_back({Op::kIdentity, {step.inputs[op.inputs.size()]}, {step.outputs.back()}});
    op.inputs.push_back(id);
    op.outputs.push_back(Define(value.type, value.shape));
  }
  op.attributes.cond_block = Keep(std::move(test));
  op.attributes.body_block = Keep(std::move(step));
  frames_.back().block.operators.push_back(std::move(op));
  return results;
}

Value Builder::RandomKey() {
  if (!random_key_) random_key_ = StandIn(DType::kInt32, {tosa::RandomKey().size()});
  return random_key_;
}

Value Builder::RandomStream(uint32_t node) {
  // 2^32 over the golden ratio, whose multiples stay far apart.
  constexpr uint32_t kSpread = 0x9e3779b9;
  Value stream = Scalar(DType::kInt32, draws_[node]++);
  for (Value& iteration : iterations_) {
    if (!iteration) iteration = StandIn(DType::kInt32, {});
    stream = (stream + 1) * kSpread + iteration;
  }
  return stream;
}

uint32_t Builder::AddVariable(const std::string& name, DType type, const Shape& shape, const Blob& initial) {
  graph_.variables.push_back({name, type, shape, initial.bytes});
  graph_.storage.push_back(initial.owner);
  return static_cast<uint32_t>(graph_.variables.size() - 1);
}

Value Builder::ReadVariable(uint32_t variable) {
  const Value x = StandIn(graph_.variables[variable].type, graph_.variables[variable].shape);
  frames_[0].block.operators.push_back({Op::kVariableRead, {}, {x.state().id}, {.variable = variable}});
  return x;
}

void Builder::WriteVariable(uint32_t variable, Value x) {
  const tosa::ValueId id = Id(x);
  frames_[0].block.operators.push_back({Op::kVariableWrite, {id}, {}, {.variable = variable}});
}

tosa::Graph Builder::Finish(const Values& outputs, const std::vector<std::string>& names) && {
  if (random_key_) {
    graph_.values[random_key_.state().id].name = tosa::kRandomKeyName;
    frames_[0].block.inputs.push_back(random_key_.state().id);
  }
  std::set<std::string> taken;
  for (const tosa::ValueId id : frames_[0].block.inputs) taken.insert(graph_.values[id].name);
  const auto free_name = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    return name;
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    tosa::ValueId id = Id(outputs[i].count() > 0 ? outputs[i] : List({0}, outputs[i].type()));
    if (!graph_.values[id].name.empty() || graph_.values[id].IsConstant()) id = Copy(id);
    graph_.values[id].name = free_name(names[i]);
    frames_[0].block.outputs.push_back(id);
  }
  for (size_t id = 0; id < graph_.values.size(); ++id) {
    if (graph_.values[id].name.empty()) graph_.values[id].name = free_name(Format("t{}", id));
  }
  DropUnused(frames_[0].block);
  std::vector<tosa::Block> all = std::exchange(graph_.blocks, {});
  all[0] = std::move(frames_[0].block);
  Collect(all, 0, graph_.blocks);
  return std::move(graph_);
}

}  // namespace tosavk::onnx

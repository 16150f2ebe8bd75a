#include "tosa/order.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/result.h"
#include "tosa/operators.h"

namespace tosavk::tosa {

Result<std::vector<Operator>> Order(std::vector<Step> steps, const Graph& graph) {
  std::unordered_map<ValueId, uint32_t> producers;
  for (uint32_t i = 0; i < steps.size(); ++i) {
    for (const ValueId id : steps[i].op.outputs) producers[id] = i;
  }

  std::vector<std::vector<uint32_t>> followers(steps.size());
  std::vector<size_t> waits(steps.size());
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> ready;
  std::unordered_map<uint32_t, uint32_t> last_access;
  for (uint32_t i = 0; i < steps.size(); ++i) {
    const auto follow = [&](uint32_t leader) {
      followers[leader].push_back(i);
      ++waits[i];
    };
    for (const ValueId id : steps[i].uses) {
      if (const auto producer = producers.find(id); producer != producers.end()) follow(producer->second);
    }
    for (const uint32_t variable : steps[i].variables) {
      uint32_t& last = last_access.try_emplace(variable, i).first->second;
      if (last != i) follow(std::exchange(last, i));
    }
    if (waits[i] == 0) ready.push(i);
  }

  std::vector<Operator> operators;
  operators.reserve(steps.size());
  while (!ready.empty()) {
    const uint32_t next = ready.top();
    ready.pop();
    operators.push_back(std::move(steps[next].op));
    for (const uint32_t follower : followers[next]) {
      if (--waits[follower] == 0) ready.push(follower);
    }
  }
  if (operators.size() == steps.size()) return operators;

  const Operator& stuck =
      steps[std::ranges::find_if(waits, [](size_t n) { return n > 0; }) - waits.begin()].op;
  return Fail(ErrorCode::kInvalidArgument, "{} {}: it depends on a cycle of operators", Info(stuck.op).name,
              Quote(stuck.outputs.empty() ? "" : graph.values[stuck.outputs[0]].name));
}

}  // namespace tosavk::tosa

#include "compiler/place/schedule.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

// Starting work early keeps its result alive for longer, and gains only while compute units stand idle.
constexpr uint32_t kMostLevelsEarly = 4;
constexpr uint64_t kFullLevelBytes = uint64_t{16} << 20;
constexpr uint32_t kFullLevelSteps = 32;

struct Level {
  uint64_t bytes = 0;
  uint32_t steps = 0;
};

Step MakeStep(const Program& program, Group group) {
  const Node& first = program[group.first];
  Step step{.phase = first.phase};
  for (const NodeId id : group.inputs) step.reads.push_back(TensorOf(program, id));
  for (const NodeId id : group.outputs) step.writes.push_back(TensorOf(program, id));
  if (const MutableBufferId flag = program.FlagOf(first.predicate); flag != kNoBuffer)
    step.reads.push_back(TensorOfBuffer(program, flag));
  if (WhenOf(program, group) != When::kAlways) step.reads.push_back(TensorOfBuffer(program, program.status));
  step.group = std::move(group);
  return step;
}

}  // namespace

TensorId TensorOfBuffer(const Program& program, MutableBufferId buffer) {
  return static_cast<TensorId>(program.nodes.size()) + buffer;
}

TensorId TensorOf(const Program& program, NodeId id) {
  return program[id].buffer() == kNoBuffer ? id : TensorOfBuffer(program, program[id].buffer());
}

std::vector<Step> Schedule(const Program& program, std::vector<Group> groups) {
  std::vector<Step> steps;
  for (Group& group : groups) steps.push_back(MakeStep(program, std::move(group)));
  std::ranges::stable_sort(steps, {}, &Step::phase);

  // The first level in which each tensor may be read, and written.
  std::vector<uint32_t> readable(program.nodes.size() + program.mutable_buffers.size()),
      writable(readable.size());
  std::vector<Level> levels;
  uint32_t fence = 0;
  Phase phase = Phase::kLoad;
  bool undoes = false;
  for (Step& step : steps) {
    const auto end = static_cast<uint32_t>(levels.size());
    const bool is_marker = step.group.family == Group::Family::kMarker;
    // Any kernel may report an overflow, so undoing starts after all of them.
    const bool starts_undoing =
        WhenOf(program, step.group) == When::kIfFailed && !std::exchange(undoes, true);
    if (is_marker || starts_undoing || std::exchange(phase, step.phase) != step.phase) fence = end;
    uint32_t level = std::max(fence, end - std::min(end, kMostLevelsEarly));
    for (const TensorId tensor : step.reads) level = std::max(level, readable[tensor]);
    for (const TensorId tensor : step.writes) level = std::max(level, writable[tensor]);
    while (level < end && (levels[level].bytes >= kFullLevelBytes || levels[level].steps >= kFullLevelSteps))
      ++level;
    if (level == end) levels.emplace_back();

    step.level = level;
    ++levels[level].steps;
    for (const NodeId id : step.group.outputs)
      levels[level].bytes = SaturatingAdd(levels[level].bytes, program[id].Bytes().Typical());
    for (const TensorId tensor : step.reads) writable[tensor] = std::max(writable[tensor], level + 1);
    for (const NodeId id : step.group.outputs) {
      const TensorId tensor = TensorOf(program, id);
      readable[tensor] = std::max(readable[tensor], level + 1);
      // Checks are atomic, so they need not wait for each other.
      if (!program[id].Is<ir::Check>()) writable[tensor] = level + 1;
    }
    if (is_marker) fence = level + 1;
  }
  std::ranges::stable_sort(steps, {}, &Step::level);
  return steps;
}

}  // namespace tosavk::compiler

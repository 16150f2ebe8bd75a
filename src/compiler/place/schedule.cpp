#include "compiler/place/schedule.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

// Starting work early keeps its result alive for longer, and gains only while units stand idle.
constexpr uint32_t kMostWavesEarly = 4;
constexpr uint64_t kFullWaveBytes = uint64_t{16} << 20;
constexpr uint32_t kFullWaveSteps = 32;

struct Wave {
  uint64_t bytes = 0;
  uint32_t steps = 0;
};

Step MakeStep(const Program& program, Group group) {
  const Node& first = program[group.first];
  Step step{.phase = first.phase};
  for (const NodeId id : group.inputs) step.reads.push_back(TensorOf(program, id));
  for (const NodeId id : group.outputs) step.writes.push_back(TensorOf(program, id));
  if (first.gate != kNoCell) step.reads.push_back(TensorOfCell(program, first.gate));
  if (WhenOf(program, group) != When::kAlways) step.reads.push_back(TensorOfCell(program, program.status));
  step.group = std::move(group);
  return step;
}

}  // namespace

TensorId TensorOfCell(const Program& program, CellId cell) {
  return static_cast<TensorId>(program.nodes.size()) + cell;
}

TensorId TensorOf(const Program& program, NodeId id) {
  return program[id].cell() == kNoCell ? id : TensorOfCell(program, program[id].cell());
}

std::vector<Step> Schedule(const Program& program, std::vector<Group> groups) {
  std::vector<Step> steps;
  for (Group& group : groups) steps.push_back(MakeStep(program, std::move(group)));
  std::ranges::stable_sort(steps, {}, &Step::phase);

  // The first wave in which each tensor may be read, and written.
  std::vector<uint32_t> readable(program.nodes.size() + program.cells.size()), writable(readable.size());
  std::vector<Wave> waves;
  uint32_t fence = 0;
  Phase phase = Phase::kLoad;
  bool undoes = false;
  for (Step& step : steps) {
    const auto end = static_cast<uint32_t>(waves.size());
    const bool is_marker = step.group.family == Group::Family::kMarker;
    // Any kernel may report an overflow, so undoing starts after all of them.
    const bool starts_undoing =
        WhenOf(program, step.group) == When::kIfFailed && !std::exchange(undoes, true);
    if (is_marker || starts_undoing || std::exchange(phase, step.phase) != step.phase) fence = end;
    uint32_t wave = std::max(fence, end - std::min(end, kMostWavesEarly));
    for (const TensorId tensor : step.reads) wave = std::max(wave, readable[tensor]);
    for (const TensorId tensor : step.writes) wave = std::max(wave, writable[tensor]);
    while (wave < end && (waves[wave].bytes >= kFullWaveBytes || waves[wave].steps >= kFullWaveSteps)) ++wave;
    if (wave == end) waves.emplace_back();

    step.wave = wave;
    ++waves[wave].steps;
    for (const NodeId id : step.group.outputs)
      waves[wave].bytes = SaturatingAdd(waves[wave].bytes, program[id].Bytes());
    for (const TensorId tensor : step.reads) writable[tensor] = std::max(writable[tensor], wave + 1);
    for (const NodeId id : step.group.outputs) {
      const TensorId tensor = TensorOf(program, id);
      readable[tensor] = std::max(readable[tensor], wave + 1);
      // Checks are atomic, so they need not wait for each other.
      if (!program[id].Is<ir::Check>()) writable[tensor] = wave + 1;
    }
    if (is_marker) fence = wave + 1;
  }
  std::ranges::stable_sort(steps, {}, &Step::wave);
  return steps;
}

}  // namespace tosavk::compiler

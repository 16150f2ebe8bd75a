// Runs a graph straight on the Vulkan layer, under validation.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/compile.h"
#include "tosa/graph.h"

namespace tosavk::compiler {

using Numbers = std::vector<double>;

struct Setup {
  std::string_view without;
  std::function<void(DeviceCaps&)> lower_limits;
  Options options;
  std::function<void(Plan&)> edit_plan;
};

// Fails the test if anything goes wrong. Gives the outputs in graph order.
std::vector<Numbers> RunGraph(const tosa::Graph& graph, const std::vector<Numbers>& inputs,
                              const Setup& setup = {});

// Runs one program on each set of inputs in turn.
struct Outcome {
  std::string error;  // Empty if the run completed.
  std::vector<Numbers> outputs;
};
std::vector<Outcome> RunInTurn(const tosa::Graph& graph, const std::vector<std::vector<Numbers>>& runs,
                               const Setup& setup = {});

// Compiles a graph with symbolic sizes once, and runs it at other shapes of its class.
inline constexpr char kNotInClass[] = "the shape needs another plan";
struct ShapedRun {
  std::vector<int64_t> dimensions;
  tosa::Graph fixed;  // The same graph with those dimensions.
  std::vector<Numbers> inputs;
};
std::vector<Outcome> RunAtShapes(const tosa::Graph& graph, const std::vector<ShapedRun>& runs,
                                 const Setup& setup = {});

const DeviceCaps& CapsWithout(std::string_view without);

// In the L2 norm.
double RelativeError(const Numbers& got, const Numbers& expected);

// Seeded values that the type holds exactly: floats in [-1, 1], integers over 8 or 16 bits.
Numbers RandomNumbers(DType type, int64_t count, uint32_t seed);
// Each has a seed of its own, so that swapped bindings show.
std::vector<Numbers> RandomInputs(const tosa::Graph& graph);

}  // namespace tosavk::compiler

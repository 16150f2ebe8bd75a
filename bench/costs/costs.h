// Fitting the cost model: kernels are timed in many configs on a device, and the profile is moved until its
// estimates match.
#pragma once

#include <iosfwd>
#include <string>

#include "compiler/compile.h"
#include "tosa/graph.h"

namespace tosavk::compiler {

// One group, from a line of shapes.txt.
class Probe {
 public:
  static Result<Probe> Parse(const std::string& line, const DeviceCaps& caps);

  const tosa::Graph& graph() const { return graph_; }
  const Workload& workload() const { return workload_; }
  Result<Plan> PlanWith(const KernelConfig& config) const;

 private:
  // Fuses all that can be, whatever the profile says.
  Result<Plan> CompileFused(const ConfigChooser& choose) const;

  tosa::Graph graph_;
  DeviceCaps caps_;
  Workload workload_;
  size_t group_ = 0;  // Those before it run at load.
};

// Random bytes of a type, repeated to fill a tensor. Zeros would run at a higher clock.
std::vector<std::byte> Noise(DType type, uint64_t bytes);

// For each shape, times the `best` candidates by estimate and so many `others`, and prints lines of
// "shape,config,microseconds".
Result<> Measure(std::istream& shapes, size_t best, size_t others);

// The same for each product and attention of each TOSA file, timed in its place. Its shape is written as
// below.
Result<> Sample(std::span<const std::string> models, size_t best, size_t others);

// All the numbers of such a workload on one line, so that a fit needs no model. Empty for any other.
std::string WriteWorkload(const Workload& workload);
std::optional<Workload> ReadWorkload(const std::string& text);

// Prints the profile that fits those lines best, and how well the present one and it choose. Only
// the constants that start with one of `names` move, or all if there are none.
Result<> Fit(std::istream& timings, const DeviceCaps& caps, std::span<const std::string> names);

}  // namespace tosavk::compiler

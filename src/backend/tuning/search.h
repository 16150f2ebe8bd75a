// The search for faster configs. It knows a device only as a Testbed, so tests can make up the times.
#pragma once

#include "compiler/configure/choices.h"
#include "tosavk/tuning.h"

namespace tosavk::backend {

// Kernels are known by the hash of their source, which is the same in every plan that has them.
using KernelCounts = std::map<uint64_t, int64_t>;  // Of dispatches.
using KernelPrices = std::map<uint64_t, double>;   // Microseconds for each of its dispatches.

KernelCounts CountKernels(const compiler::Plan& plan);

// The model with its standing choices and with others, timed alternately.
struct Comparison {
  struct Side {
    KernelPrices prices;
    std::vector<double> run_us;  // One for each repeat.
  };
  Side standing, trial;
  bool agrees = true;  // The results differ by no more than rounding. If not, there are no times.
};

class Testbed {
 public:
  virtual ~Testbed() = default;

  // Touches no device. Several threads call it at once.
  virtual Result<compiler::Plan> Plan(const compiler::ConfigChooser& choose) = 0;
  // `choices` is the whole table. Times each at least `repeats` times.
  virtual Result<Comparison> Compare(const compiler::Choices& choices, size_t repeats) = 0;
  // Since the tuning began.
  virtual double Seconds() = 0;
  // Fails if the caller wants to stop. Several threads call it at once.
  virtual Result<> Continue() = 0;
};

struct Findings {
  compiler::Choices winners;  // To add to the standing ones.
  TuneReport report;
};

Result<Findings> Search(Testbed& testbed, const compiler::Choices& standing, double seconds);

double Median(std::vector<double> values);

}  // namespace tosavk::backend

// What `run` and `bench` read before they touch a device.
#pragma once

#include <optional>

#include "cli/compare.h"
#include "cli/files.h"
#include "cli/setup.h"

namespace tosavk::cli {

// Each list follows the model's inputs or outputs.
struct Job {
  std::string path;
  Model model;                                                // Fixed, by --shape and by the inputs.
  std::vector<std::optional<std::vector<std::byte>>> inputs;  // As the device takes them.
  std::vector<std::optional<std::vector<double>>> expected;
  std::vector<std::string> output_names;  // Of the files.
  bool dequantizes = false;
};

// An input that is not given is an error, unless `may_lack_inputs`.
Outcome<Job> ReadJob(const Options& options, bool may_lack_inputs);

// None without --output.
std::vector<OutputFile> OutputFiles(const Job& job, const Options& options,
                                    std::span<const HostTensor> outputs);

std::vector<Comparison> CompareOutputs(const Job& job, const Options& options,
                                       std::span<const HostTensor> outputs);

}  // namespace tosavk::cli

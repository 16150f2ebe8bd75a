// What `run` and `bench` read before they touch a device.
#pragma once

#include <optional>

#include "cli/compare.h"
#include "cli/files.h"
#include "cli/setup.h"

namespace tosavk::cli {

// Each list follows the model's inputs or outputs.
struct Job {
  Model model;
  std::vector<std::optional<HostTensor>> inputs;
  std::vector<std::optional<std::vector<double>>> expected;
  std::vector<std::string> output_names;  // Of the files.
  bool dequantizes = false;               // Whether every input that has a scale was given as floats.
};

Outcome<Job> ReadJob(const Options& options);

// What the caller gets: floats for floats, and codes for codes.
std::vector<HostTensor> ApplyScales(const Job& job, std::vector<HostTensor> outputs);

// None without --output.
std::vector<OutputFile> OutputFiles(const Job& job, const Options& options,
                                    std::span<const HostTensor> outputs);

std::vector<Comparison> CompareOutputs(const Job& job, const Options& options,
                                       std::span<const HostTensor> outputs);

}  // namespace tosavk::cli

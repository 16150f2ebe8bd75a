// What `run` and `bench` read before they touch a device.
#pragma once

#include <optional>

#include "cli/compare.h"
#include "cli/files.h"
#include "cli/setup.h"

namespace tosavk::cli {

// An input's values, which its port takes.
struct JobInput {
  HostTensor array;
  Conversion conversion = Conversion::kUsual;
};

// Each list follows the model's inputs or outputs.
struct Job {
  std::string path;
  Model open;   // As in ModelAtShapes.
  Model model;  // Its inputs are fixed, by --shape and by the arrays.
  std::vector<std::optional<JobInput>> inputs;
  std::vector<std::optional<HostTensor>> expected;
  std::vector<std::string> output_names;  // Of the files.
};

// An input that is not given is an error, unless `may_lack_inputs`.
Outcome<Job> ReadJob(const Options& options, bool may_lack_inputs);

// Refuses a model that runs in stages, and adds `remedy`.
Outcome<> RequireOneGraph(const Job& job, std::string_view remedy);

// For a model that has loaded, and so has inputs of a size that the host can hold.
void SeedLackingInputs(Job& job);

// Valid while the job is.
std::vector<Input> InputsOf(const Job& job);

// None without --output.
std::vector<OutputFile> OutputFiles(const Job& job, const Options& options,
                                    std::span<const HostTensor> outputs);

Outcome<std::vector<Comparison>> CompareOutputs(const Job& job, const Options& options,
                                                std::span<const HostTensor> outputs);

}  // namespace tosavk::cli

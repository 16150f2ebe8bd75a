// The commands, and their options as the command line gave them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/failure.h"
#include "tosavk/backend.h"

namespace tosavk::cli {

struct Options {
  std::string model;
  std::string target;  // Empty to infer it.
  std::string dtype = "float32";
  std::optional<uint64_t> seed;
  std::vector<std::string> overrides;  // Not an option: the optional inputs among those that are given.
  std::vector<std::string> shapes;     // Each "NAME=1x128".
  bool fixed = false;                  // Compile for these shapes alone, and not for their class.
  BackendOptions backend;
  bool json = false;

  std::string destination;
  bool split = false;
  std::string weights;

  bool plan = false, dot = false;
  std::string dump_folder;

  std::vector<std::string> inputs, expected;  // Each "[NAME=]FILE".
  std::string output_folder;
  std::optional<double> rtol, atol;
  double timeout_seconds = 0;  // Zero for none.

  uint32_t iterations = 0;  // Zero to go by `seconds`.
  std::optional<double> seconds, warmup_seconds;
  bool profile = false;
  std::string trace_file;

  double tuning_seconds = TuneOptions().seconds;

  std::string report_file = "tosavk-report.txt", only;
};

Outcome<> DevicesCommand(const Options& options);
Outcome<> InspectCommand(const Options& options);
Outcome<> CheckCommand(const Options& options);
Outcome<> ConvertCommand(const Options& options);
Outcome<> RunCommand(const Options& options);
Outcome<> BenchCommand(const Options& options);
// `bench`, where --shape has a range.
Outcome<> StreamCommand(const Options& options);
Outcome<> TuneCommand(const Options& options);
Outcome<> ReportCommand(const Options& options);

}  // namespace tosavk::cli

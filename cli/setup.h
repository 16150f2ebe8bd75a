// The first steps of every command: opening the model and the device.
#pragma once

#include "cli/commands.h"
#include "cli/scales.h"
#include "tosavk/session.h"

namespace tosavk::cli {

// A file that holds valid TOSA.
struct Model {
  std::string path;
  FileSource file;
  ModelInfo info;
  TargetWords target;  // As given, or inferred.
  Scales scales;
};

Outcome<std::optional<TargetWords>> GivenTarget(const Options& options);

// Needs no device, so that a bad file is refused before one is opened.
Outcome<Model> OpenModel(const std::string& path, const Options& options);

bool IsAutoDevice(const Options& options);

// Says so if it falls back to software. On a terminal, loading shows a progress bar.
Outcome<Device> OpenDevice(const Options& options);

Outcome<Session> Load(const Device& device, const Model& model);

Timeout RunTimeout(const Options& options);

}  // namespace tosavk::cli

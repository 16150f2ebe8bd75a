// The first steps of every command: opening the model and the device.
#pragma once

#include "cli/commands.h"
#include "tosavk/session.h"

namespace tosavk::cli {

Outcome<ModelOptions> ModelOptionsOf(const Options& options);

// Needs no device, so that a bad file is refused before one is opened.
Outcome<Model> OpenModel(const std::string& path, const Options& options);

// Says how to fix a size that is open.
Outcome<> RequireFixed(const Model& model);

bool IsAutoDevice(const Options& options);

// Says so if it falls back to software. On a terminal, loading shows a progress bar.
Outcome<Device> OpenDevice(const Options& options);

Outcome<Session> Load(const Device& device, const Model& model, const std::string& path);

Timeout RunTimeout(const Options& options);

}  // namespace tosavk::cli

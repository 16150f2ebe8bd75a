// The first steps of every command: opening the model and the device.
#pragma once

#include "cli/commands.h"
#include "tosavk/session.h"

namespace tosavk::cli {

// Those of --shape, which may have no range.
Outcome<std::vector<NamedShape>> GivenShapes(const Options& options);
Outcome<ModelOptions> ModelOptionsOf(const Options& options);

// Needs no device, so that a bad file is refused before one is opened.
Outcome<Model> OpenModel(const std::string& path, const Options& options);
// With these shapes in place of those of --shape.
Outcome<Model> OpenModel(const std::string& path, Options options, std::vector<NamedShape> shapes);

// For a command that can serve the class of its shapes. With `Options::fixed`, the two are the same.
struct ModelAtShapes {
  Model open;   // As a program loads it that gives no shapes.
  Model fixed;  // By --shape, as far as that goes.
};
Outcome<ModelAtShapes> OpenAtShapes(const std::string& path, const Options& options);

// Says how to fix a dynamic size.
Outcome<> RequireFixed(std::span<const Port> inputs);

bool IsAutoDevice(const Options& options);

// Says so if it falls back to software. On a terminal, loading shows a progress bar.
Outcome<Device> OpenDevice(const Options& options);

Outcome<Session> Load(const Device& device, const Model& model, const std::string& path);

Timeout RunTimeout(const Options& options);

}  // namespace tosavk::cli

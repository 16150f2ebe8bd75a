// The provider's options for one session, and where its messages go.
#pragma once

#include <set>

#include "ort/api.h"
#include "tosavk/backend.h"

namespace tosavk::ort {

struct Settings {
  // Throws for an option that is unknown or has a bad value.
  Settings(const OrtSessionOptions* session, const OrtLogger* session_logger,
           std::string_view runtime_version);

  void Log(OrtLoggingLevel level, const std::string& message) const;

  std::unordered_map<std::string, std::string> given;  // By the options' names.
  BackendOptions backend;
  DType dtype = DType::kFp32;
  std::set<std::string> excluded;  // Names of nodes and of operators.
  // Whether a fused node is given what its nested graphs use of the graph around it.
  bool fuses_captures = true;
  const OrtLogger* logger;  // Null for standard error.
};

}  // namespace tosavk::ort

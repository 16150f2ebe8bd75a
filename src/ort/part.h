// Runs one fused node of a session.
#pragma once

#include "ort/fallback.h"
#include "ort/memory.h"

namespace tosavk::ort {

// Any thread may run it. The settings and the uploader must outlive it.
class Part : public OrtNodeComputeInfo {
 public:
  Part(const Claim& claim, Ort::ConstNode fused, const Settings& settings, const Uploader& uploader);

 private:
  using Shapes = std::vector<std::vector<int64_t>>;

  void Run(Ort::KernelContext context);
  Result<> RunOnDevice(const Session& session, std::span<const OrtValue* const> inputs,
                       Ort::KernelContext context) const;
  // The fallback's results for a run that has failed with `error`.
  std::vector<Ort::Value> Recover(const Error& error, std::span<const OrtValue* const> inputs);

  const Settings& settings_;
  const Uploader& uploader_;
  std::vector<size_t> inputs_;   // For each of the model's, its index among the node's.
  std::vector<size_t> outputs_;  // For each of the node's, its index among the model's.
  std::atomic<bool> has_run_ = false;

  std::mutex mutex_;
  std::optional<Session> session_;  // None once all runs go to the fallback.
  std::set<Shapes> refused_;        // Those of the inputs, where only they do.
  tosa::SharedBytes file_;          // Until there is a fallback, if one may be needed.
  std::shared_ptr<Fallback> fallback_;
};

}  // namespace tosavk::ort

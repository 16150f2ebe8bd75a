// Timing a model's kernels on the device at hand, so that later loads take the fastest.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace tosavk {

struct TuneOptions {
  // No round of trials starts that would likely end after this long. Loading and timing the model come
  // first, however long they take.
  double seconds = 30;
  // Gets the share that is done, from 0 to 1: from any thread, but one call at a time. It must not throw or
  // call the backend. Giving false ends the tuning with kDeadlineExpired, and nothing is stored.
  std::function<bool(double done)> on_progress;
};

struct TuneReport {
  uint32_t candidates = 0;  // That were timed.
  uint32_t rejected = 0;    // Candidates that were dropped because a run with them gave other results.
  uint32_t improved = 0;    // Kernels whose choice was stored.
  // The median run, from submit to completion. They are equal if nothing was improved.
  double before_us = 0, after_us = 0;
  std::string store;  // The file that holds this device's choices, once there are any.
};

}  // namespace tosavk

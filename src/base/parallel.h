// Independent pieces of work, spread over the cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace tosavk {

// For work that passes once over some bytes: fewer would not repay the start of a thread.
inline constexpr size_t kBytesPerThread = size_t{2} << 20;

// Calls `work` with each number below `count`, on the caller's thread and on others.
void InParallel(size_t count, const auto& work, size_t most_threads = SIZE_MAX) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  // Futures join when they go, and bring a thread's exception back to the caller.
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>({count, most_threads, std::thread::hardware_concurrency()}))
    helpers.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace tosavk

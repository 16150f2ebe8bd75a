// Decides when each submission of each run goes to the device.
//
// Vulkan cannot take back what it was given, so it is given little at a time. A run that fits one submission
// is submitted by its caller, as long as such runs on the device add up to no more work than one submission
// may hold. All others wait in a queue: one for each program, or for all programs that share variables. A
// thread serves the queues round-robin, one submission each. So new work finds at most two submissions' worth
// before it, and a run can end between any two of its own.
#pragma once

#include <list>
#include <thread>

#include "vulkan/native/job.h"

namespace tosavk::vulkan {

class Scheduler {
 public:
  // Zero is no limit.
  Scheduler(Gpu& gpu, uint64_t max_run_nanoseconds) : gpu_(gpu), max_run_nanoseconds_(max_run_nanoseconds) {}
  ~Scheduler();  // All runs must be terminal.

  // An error means that nothing was accepted. The runs of one program take effect in the order of these
  // calls.
  Result<Admission> Start(Recording& recording, const WalkOptions& options);

  // Ends the runs that are in queues, or `only` that one, in place of their next submission. Does not wait.
  void Stop(const Job* only = nullptr);
  void Suspend(bool suspended);
  Usage GetUsage();

 private:
  class Handle;

  struct Direct {
    std::shared_ptr<Job> job;
    uint64_t work = 0;
  };
  struct Walked {
    std::shared_ptr<Job> job;
    Walk walk;
    uint64_t ticket = 0;
    Clock::duration taken{};
    bool stopped = false;
  };
  struct Queue {
    const void* id;
    std::list<Walked> runs;  // Never empty.
  };

  // These two need the mutex.
  bool HasRoomFor(uint64_t work);
  // Forgets the oldest direct runs, as far as they have ended. With `poll`, asks the device whether they
  // have.
  void Retire(bool poll);

  void Serve();
  Result<bool> Advance(Walked& run, bool stopped);
  vk::Result OpenGate(uint64_t ticket);

  Gpu& gpu_;
  const uint64_t max_run_nanoseconds_;
  BusyClock clock_;

  std::mutex mutex_;
  std::list<Direct> direct_;  // In the order of submission.
  uint64_t direct_work_ = 0;
  std::list<Queue> queues_;  // The next to be served first.
  std::condition_variable wake_;
  bool suspended_ = false, exiting_ = false;
  std::thread thread_;  // Started by the first run that needs a queue.
};

}  // namespace tosavk::vulkan

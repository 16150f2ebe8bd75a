// A device's runs in flight, and the callers who wait for a place among them.
//
// A run keeps its place until it has ended, and its caller lets go of it or another needs the place. Its
// caller may never wait for it, so the first in line watches the runs, and keeps their outcomes. No caller
// then depends on another's progress, only on the device's.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "session/waiter.h"

namespace tosavk {

class RunQueue {
 public:
  struct Run;
  struct Leave {
    void operator()(RunQueue* queue) const;
  };
  // Given back when it is dropped, unless a run has taken it over.
  using Place = std::unique_ptr<RunQueue, Leave>;

  RunQueue(Backend& backend, Queue queue, uint32_t places)
      : backend_(backend), queue_(queue), free_places_(places) {}

  // Callers get their places in the order of their calls.
  Result<Place> Enter(Waiter& waiter);
  // Waits too if the program is at a limit of its own. Takes `place` if the device took the run.
  Result<std::shared_ptr<Run>> Submit(Place& place, Program program, std::span<const BindingRef> bindings,
                                      Waiter& waiter);

  // As Submission's.
  Result<bool> Wait(Run& run, Timeout timeout);
  Result<> Stop(Run& run);
  // Asks nothing of the device. kBusy if nobody has seen the run end.
  Result<> Outcome(const Run& run);

  // For a caller that lets go of a run. True if it has ended; else `PollAbandoned` will find its end.
  bool Abandon(Run& run);
  void PollAbandoned();
  bool HasAbandoned() const { return abandoned_ != 0; }

 private:
  class Watch;
  class Turn;

  // Frees the run's place if it has ended, and says whether it is free.
  bool Poll(Run& run);
  // Returns when a run has ended, or else after a moment.
  void AwaitAnyEnd();
  std::vector<std::shared_ptr<Run>> Running();
  // Needs the mutex.
  void WakeFirst();

  Backend& backend_;
  const Queue queue_;

  std::mutex submitting_;  // So that `running_` has all that the backend counts when it rejects a run.
  std::mutex mutex_;
  uint32_t free_places_;
  std::list<std::shared_ptr<Run>> running_;  // Oldest first.
  std::list<std::condition_variable> line_;  // One for each caller that waits.
  std::atomic<uint32_t> abandoned_ = 0;      // Of `running_`.
};

}  // namespace tosavk

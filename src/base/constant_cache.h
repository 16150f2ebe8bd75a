// A model's constants, and what has been computed from each: a narrow copy, a range, a digest. All shapes of
// the model share it, so only the first reads the weights.
//
// A constant is known by its address and size. That is sound because the cache owns it: its bytes cannot
// change, and no others can come to lie there. Results for any other bytes are computed anew each time, which
// also keeps the cache from growing with the number of shapes.
#pragma once

#include <any>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/blob.h"
#include "base/digest.h"

namespace tosavk {

// Any thread may use it.
class ConstantCache {
 public:
  using Bytes = std::span<const std::byte>;

  // A constant as the model's file has it. `Extract` must get none that is mapped. A tiny one is ignored.
  void AddOriginal(const Blob& constant);
  // Bytes that were made from `source`. The cache holds them if it holds that.
  Blob AddDerived(Bytes source, std::vector<std::byte> bytes);
  bool Holds(Bytes constant) const;

  // What `compute` gives. For a constant that the cache holds, it is called once for each `key`, which must
  // name all else that the result depends on. It may not call `Get`.
  template <typename Compute>
  std::invoke_result_t<Compute> Get(Bytes constant, const std::string& key, const Compute& compute) {
    Slot* slot = FindSlot(constant, key);
    if (!slot) return compute();
    const std::lock_guard lock(slot->mutex);
    if (!slot->result.has_value()) slot->result = compute();
    return std::any_cast<std::invoke_result_t<Compute>>(slot->result);
  }
  // The same for a result that is a constant too.
  Blob Convert(Bytes constant, const std::string& key,
               const std::function<std::vector<std::byte>()>& convert);
  // As `DigestOfConstant`.
  std::optional<Digest> GetDigest(Bytes constant);

  // These constants, which it must hold, for a user that outlives it. Originals may keep their whole file
  // alive, so they are copied if they are the lesser part of it.
  std::vector<Blob> Extract(std::span<const Bytes> constants) const;

 private:
  struct Slot {
    std::mutex mutex;
    std::any result;
  };
  struct Entry {
    Blob constant;
    bool is_original = false;
    std::map<std::string, Slot> slots;
  };
  using Place = std::pair<const std::byte*, size_t>;

  void Add(const Blob& constant, bool is_original);
  // Null unless the constant is held. Slots are never removed.
  Slot* FindSlot(Bytes constant, const std::string& key);

  mutable std::mutex mutex_;
  std::map<Place, Entry> entries_;
};

}  // namespace tosavk

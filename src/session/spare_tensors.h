// The tensors that a model's finished runs have left, for later runs at any of its shapes.
#pragma once

#include <mutex>

#include "tosavk/session.h"

namespace tosavk {

// Any thread may use it.
class SpareTensors {
 public:
  // A tensor or none for each slot, and then for the random key.
  using Set = std::vector<std::optional<Tensor>>;

  // The device's evictor knows of it.
  static std::shared_ptr<SpareTensors> Create(const Device& device);

  // Each set that is taken must be returned. A tensor is not given out again while anything else holds it.
  Set Take(size_t slots);
  void Return(Set set) noexcept;
  // False if there were none.
  bool Drop();

  // Makes `spare` a tensor for the port, whose `OnDevice` is `type`. It keeps its memory if that is enough.
  static Result<> Fit(const Device& device, const Port& port, const TensorType& type,
                      std::optional<Tensor>& spare, bool is_input = false);

 private:
  std::mutex mutex_;
  std::vector<Set> sets_;
  size_t sets_in_use_ = 0;
};

}  // namespace tosavk

// Walking a dense tensor on the host in another order.
#pragma once

#include "onnx/algebra/value.h"

namespace tosavk::onnx {

inline Integers DenseStrides(const Integers& shape) {
  Integers strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

inline Integers BroadcastStrides(const Integers& from, size_t rank) {
  Integers strides = DenseStrides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
  return Join({Integers(rank - from.size(), 0), strides});
}

// Gives the offset of each element of `shape` in turn.
class StridedWalk {
 public:
  StridedWalk(Integers shape, Integers strides, int64_t offset = 0)
      : shape_(std::move(shape)), strides_(std::move(strides)), position_(shape_.size()), offset_(offset) {}

  int64_t Next() {
    const int64_t current = offset_;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      position_[axis] = 0;
    }
    return current;
  }

 private:
  Integers shape_, strides_, position_;
  int64_t offset_;
};

}  // namespace tosavk::onnx

// An open file or folder of the system.
#pragma once

#include <unistd.h>

#include <utility>

namespace tosavk {

class Descriptor {
 public:
  // Takes what `open` gave, which may be its failure.
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() { Close(); }

  explicit operator bool() const { return number_ >= 0; }
  int operator*() const { return number_; }

  // False if a write has failed after all, as it may on a network.
  bool Close() { return number_ < 0 || close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

}  // namespace tosavk

// A file can refer to one table, string or stretch of data any number of times, so its size alone does not
// bound what reading it costs. This does. Private to this layer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {

struct Cost {
  uint64_t bytes = 0;  // Roughly the memory that tables and names take once read, which the time follows.
  uint64_t operators = 0;
  uint64_t data_bytes = 0;  // Of constants. They are not copied, but the compiler looks through each.

  // Saturates.
  Cost& operator+=(const Cost& other);
};

class Budget {
 public:
  Budget(size_t file_size, const ProgramLimits& limits);

  Result<> Spend(const Cost& cost);

 private:
  Cost most_, spent_;
};

}  // namespace tosavk::tosa

// The scale of a tensor's values, against which the errors of its small ones are judged.
#pragma once

#include <span>

namespace tosavk {

// The root mean square of the finite values, unless huge ones, such as masked logits, raise it so far that
// it would hide errors in the others.
double TypicalSize(std::span<const double> values);

}  // namespace tosavk

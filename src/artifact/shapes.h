// Taking over a class of shapes from another process, which may be hostile.
#pragma once

#include "base/shape_env.h"
#include "tosavk/error.h"

namespace tosavk::artifact {

// Computes the listing's atoms and asks for its guards, as any code would that has the dimensions of `env`.
// So whatever the listing says, `env` knows only what follows from them. Adds the dimensions that `env`
// lacks. Gives the atoms.
Result<Sizes> Replay(const ShapeEnv::Listing& listing, ShapeEnv& env);

Result<Size> SizeOf(const Polynomial& polynomial, std::span<const Size> atoms);

}  // namespace tosavk::artifact

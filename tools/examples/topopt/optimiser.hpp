#pragma once

#include "strip.hpp"

// One step of the optimality-criteria method. It moves material to where it lowers the compliance
// most, and leaves the mean density at `volume`.
void improve(const Strip &strip, const Field &gradient, double volume, Field &design);

#pragma once

#include <array>

using ElementMatrix = std::array<std::array<double, 8>, 8>;

// Of a bilinear square in plane stress, with Young's modulus 1. Node 2x + y is at the corner
// (x, y), and has unknowns for its displacements along x and y.
ElementMatrix element_stiffness(double poisson);

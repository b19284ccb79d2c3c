#pragma once

#include "beam.hpp"

// Solves K displacements = load, by conjugate gradients with Jacobi's preconditioner.
// `displacements` starts at 0.
void solve(Beam &beam, const Field &load, Field &displacements);

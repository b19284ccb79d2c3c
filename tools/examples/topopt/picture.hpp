#pragma once

#include "strip.hpp"

// Collective. Rank 0 writes a PNG, with material dark, and returns whether it could.
bool write_picture(const Strip &strip, const Field &density, const char *path);

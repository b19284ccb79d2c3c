#pragma once

#include "element.hpp"
#include "halo.hpp"

// A cantilever, clamped on the left and pulled down at the middle of its right edge.
class Beam
{
public:
    explicit Beam(const Strip &strip);

    // The work of the load. `design` gives each element a density from 0 to 1.
    double compliance(const Field &design);

    // Each element's average over its neighbours, which keeps checkerboards out of the design.
    void filter(const Field &design, Field &density);

    // forces = K displacements, and K's diagonal, for the last design.
    void multiply(Field &displacements, Field &forces);
    void find_diagonal(Field &diagonal) const;

    [[nodiscard]] const Strip &strip() const
    {
        return strip_;
    }

private:
    [[nodiscard]] size_t place(size_t column, size_t row, size_t unknown) const;

    Strip strip_;
    Halo element_halo_;
    Halo node_halo_;
    ElementMatrix element_;
    Field load_;
    Field moduli_;
};

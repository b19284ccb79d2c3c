#include "beam.hpp"

#include "solver.hpp"

namespace
{

constexpr double poisson = 0.3;
constexpr double void_modulus = 1e-3;

} // namespace

Beam::Beam(const Strip &strip)
    : strip_(strip), element_halo_(strip, strip.rows),
      node_halo_(strip, strip.unknowns_per_column()), element_(element_stiffness(poisson)),
      load_(strip.node_field()), moduli_(strip.element_field())
{
    if (strip.rank == strip.ranks - 1)
        load_[place(strip.columns, strip.rows / 2, 5)] = -1;
}

// Of an element's unknown, in a field of nodes.
size_t Beam::place(size_t column, size_t row, size_t unknown) const
{
    return (column - 1 + unknown / 4) * strip_.unknowns_per_column() + 2 * row + unknown % 4;
}

void Beam::filter(const Field &design, Field &density)
{
    const size_t rows = strip_.rows;
    Field across = strip_.element_field();
    for (size_t column = 1; column <= strip_.columns; column++)
        for (size_t row = 0, i = column * rows; row < rows; row++, i++)
            across[i] =
                (design[row > 0 ? i - 1 : i] + 2 * design[i] + design[row + 1 < rows ? i + 1 : i]) /
                4;
    element_halo_.exchange(across);
    for (size_t column = 1; column <= strip_.columns; column++) {
        const size_t left = strip_.first + column > 1 ? rows : 0;
        const size_t right = strip_.first + column < strip_.all_columns ? rows : 0;
        for (size_t i = column * rows; i < (column + 1) * rows; i++)
            density[i] = (across[i - left] + 2 * across[i] + across[i + right]) / 4;
    }
}

void Beam::multiply(Field &displacements, Field &forces)
{
    node_halo_.exchange(displacements);
    for (double &force : forces)
        force = 0;
    for (size_t column = 1; column <= strip_.columns + 1; column++)
        for (size_t row = 0; row < strip_.rows; row++)
            for (size_t i = 0; i < 8; i++) {
                double force = 0;
                for (size_t j = 0; j < 8; j++)
                    force += element_[i][j] * displacements[place(column, row, j)];
                forces[place(column, row, i)] += moduli_[column * strip_.rows + row] * force;
            }
}

void Beam::find_diagonal(Field &diagonal) const
{
    for (size_t column = 1; column <= strip_.columns + 1; column++)
        for (size_t row = 0; row < strip_.rows; row++)
            for (size_t i = 0; i < 8; i++)
                diagonal[place(column, row, i)] +=
                    moduli_[column * strip_.rows + row] * element_[i][i];
}

double Beam::compliance(const Field &design)
{
    Field density = strip_.element_field();
    Field displacements = strip_.node_field();
    filter(design, density);
    // Cubing makes half-filled elements a poor use of material.
    for (size_t i = 0; i < density.size(); i++)
        moduli_[i] = void_modulus + (1 - void_modulus) * density[i] * density[i] * density[i];
    element_halo_.exchange(moduli_);
    solve(*this, load_, displacements);
    return strip_.dot(load_, displacements);
}

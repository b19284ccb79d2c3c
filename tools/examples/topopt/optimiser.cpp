#include "optimiser.hpp"

#include <algorithm>
#include <cmath>

namespace
{

constexpr double largest_move = 0.2;
constexpr double least_density = 1e-3;

} // namespace

void improve(const Strip &strip, const Field &gradient, double volume, Field &design)
{
    const Field before = design;
    const Field weights =
        strip.element_field(1 / static_cast<double>(strip.all_columns * strip.rows));
    // Bisects for the price of material at which just `volume` is worth buying.
    for (double low = 1e-9, high = 1e9; high > low * (1 + 1e-6);) {
        const double price = std::sqrt(low * high);
        for (size_t i = 0; i < design.size(); i++)
            design[i] = std::clamp(before[i] * std::sqrt(std::max(-gradient[i], 0.0) / price),
                                   std::max(before[i] - largest_move, least_density),
                                   std::min(before[i] + largest_move, 1.0));
        (strip.dot(weights, design) > volume ? low : high) = price;
    }
}

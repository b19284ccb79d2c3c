#include "element.hpp"

#include <cmath>
#include <cstddef>

namespace
{

using Strain = std::array<double, 3>; // xx, yy and twice xy

// At (x, y) in the unit square, when one unknown is 1.
Strain strain_of(size_t unknown, double x, double y)
{
    const bool is_right = (unknown & 4) != 0;
    const bool is_top = (unknown & 2) != 0;
    const double by_x = (is_right ? 1 : -1) * (is_top ? y : 1 - y);
    const double by_y = (is_top ? 1 : -1) * (is_right ? x : 1 - x);
    return unknown % 2 == 0 ? Strain{by_x, 0, by_y} : Strain{0, by_y, by_x};
}

double work(const Strain &a, const Strain &b, double poisson)
{
    return (a[0] * (b[0] + poisson * b[1]) + a[1] * (b[1] + poisson * b[0]) +
            a[2] * b[2] * (1 - poisson) / 2) /
           (1 - poisson * poisson);
}

} // namespace

ElementMatrix element_stiffness(double poisson)
{
    const std::array<double, 2> gauss_points = {0.5 - 0.5 / std::sqrt(3), 0.5 + 0.5 / std::sqrt(3)};
    ElementMatrix matrix{};
    for (const double x : gauss_points)
        for (const double y : gauss_points)
            for (size_t i = 0; i < 8; i++)
                for (size_t j = 0; j < 8; j++)
                    matrix[i][j] += work(strain_of(i, x, y), strain_of(j, x, y), poisson) / 4;
    return matrix;
}

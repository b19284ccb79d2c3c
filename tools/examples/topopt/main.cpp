// Finds the stiffest cantilever that fills 40% of a rectangle. Enzyme gives the gradient.
#include "beam.hpp"
#include "optimiser.hpp"
#include "picture.hpp"

#include <cmath>
#include <cstdio>
#include <string>

// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): Enzyme's name
extern "C" void __enzyme_autodiff(void *function, ...);

namespace
{

constexpr size_t columns = 64;
constexpr size_t rows = 32;
constexpr double volume = 0.4;
constexpr int steps = 30;

void evaluate(Beam *beam, const Field *design, double *compliance)
{
    *compliance = beam->compliance(*design);
}

// The same constructor builds the shadow, so its requests name the shadows of the halos' buffers.
double differentiate(Beam &beam, Beam &shadow, const Field &design, Field &gradient)
{
    double compliance = 0;
    double seed = beam.strip().rank == 0 ? 1 : 0; // seeds add up over the ranks
    gradient = beam.strip().element_field();
    __enzyme_autodiff(reinterpret_cast<void *>(evaluate), &beam, &shadow, &design, &gradient,
                      &compliance, &seed);
    return compliance;
}

bool optimise(const Strip &strip, const char *path)
{
    Beam beam(strip);
    Beam shadow(strip);
    Field design = strip.element_field(volume);
    Field gradient;
    for (int step = 1; step <= steps; step++) {
        const double compliance = differentiate(beam, shadow, design, gradient);
        improve(strip, gradient, volume, design);
        if (strip.rank == 0)
            std::printf("step %2d of %d: compliance %.4f\n", step, steps, compliance);
    }
    Field density = strip.element_field();
    beam.filter(design, density);
    const bool is_written = write_picture(strip, density, path);
    if (!is_written)
        std::perror(path);
    else if (strip.rank == 0)
        std::printf("wrote %s\n", path);
    return is_written;
}

// mean + size * a wave over the whole mesh, the same on any number of ranks.
Field wave(const Strip &strip, double mean, double size, double frequency)
{
    Field field = strip.element_field();
    for (size_t i = 0; i < field.size(); i++)
        field[i] =
            mean + size * std::sin(frequency * static_cast<double>(strip.first * strip.rows + i));
    return field;
}

bool check(const Strip &strip)
{
    const double step = 1e-4;
    Beam beam(strip);
    Beam shadow(strip);
    Field gradient;
    bool agrees = true;
    for (const double frequency : {0.7, 2.3}) {
        // The direction is how the design changes with the wave's size.
        differentiate(beam, shadow, wave(strip, 0.5, 0.3, frequency), gradient);
        const double slope = strip.dot(gradient, wave(strip, 0, 1, frequency));
        const double difference = (beam.compliance(wave(strip, 0.5, 0.3 + step, frequency)) -
                                   beam.compliance(wave(strip, 0.5, 0.3 - step, frequency))) /
                                  (2 * step);
        const double error = std::fabs(slope / difference - 1);
        agrees = agrees && error < 1e-6;
        if (strip.rank == 0)
            std::printf("gradient %.10g, central difference %.10g, relative error %.1e\n", slope,
                        difference, error);
    }
    return agrees;
}

} // namespace

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const Strip strip(MPI_COMM_WORLD, columns, rows);
    const std::string argument = argc > 1 ? argv[1] : "topopt.png";
    bool succeeds = false;
    if (argc > 2 || (argument[0] == '-' && argument != "--check") || strip.first_of(1) == 0) {
        if (strip.rank == 0)
            std::printf("Usage: topopt [PICTURE.png | --check], on 1 to %zu ranks\n"
                        "--check compares the gradient with finite differences.\n",
                        columns);
        succeeds = argument == "--help";
    } else {
        succeeds = argument == "--check" ? check(strip) : optimise(strip, argument.c_str());
    }
    MPI_Finalize();
    return succeeds ? 0 : 1;
}

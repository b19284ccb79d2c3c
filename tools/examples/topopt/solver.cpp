#include "solver.hpp"

namespace
{

constexpr double tolerance = 1e-12;

} // namespace

__attribute__((noinline)) void solve(Beam &beam, const Field &load, Field &displacements)
{
    const Strip &strip = beam.strip();
    const size_t begin = strip.unknowns_per_column();
    const size_t end = load.size() - begin;
    Field diagonal = strip.node_field();
    Field residual = strip.node_field();
    Field scaled = strip.node_field();
    Field direction = strip.node_field();
    Field image = strip.node_field();
    beam.find_diagonal(diagonal);
    for (size_t i = begin; i < end; i++) {
        residual[i] = load[i];
        direction[i] = scaled[i] = residual[i] / diagonal[i];
    }
    double norm = strip.dot(residual, scaled);
    const double enough = tolerance * tolerance * norm;
    while (norm > enough) {
        beam.multiply(direction, image);
        const double step = norm / strip.dot(direction, image);
        for (size_t i = begin; i < end; i++) {
            displacements[i] += step * direction[i];
            residual[i] -= step * image[i];
            scaled[i] = residual[i] / diagonal[i];
        }
        const double previous_norm = norm;
        norm = strip.dot(residual, scaled);
        for (size_t i = begin; i < end; i++)
            direction[i] = scaled[i] + norm / previous_norm * direction[i];
    }
}

// ---- The solver's derivative ----
// Enzyme could reverse the iterations, but would have to store every one. A rule is far cheaper.

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): Enzyme's names
extern "C" void __enzyme_autodiff(void *function, ...);

namespace
{

void multiply(Beam *beam, Field *displacements, Field *forces)
{
    beam->multiply(*displacements, *forces);
}

void *solve_forward(Beam &beam, Beam & /*shadow*/, const Field &load, Field & /*load_shadow*/,
                    Field &displacements, Field & /*seed*/)
{
    solve(beam, load, displacements);
    return nullptr;
}

// K is symmetric, so the same solver gives the adjoint. The load's shadow gains that, and the
// moduli's lose the derivative of adjoint . K displacements.
void solve_reverse(Beam &beam, Beam &shadow, const Field & /*load*/, Field &load_shadow,
                   Field &displacements, Field &seed, void * /*tape*/)
{
    Field adjoint = beam.strip().node_field();
    Field forces = beam.strip().node_field();
    Field unused = beam.strip().node_field();
    solve(beam, seed, adjoint);
    for (size_t i = 0; i < adjoint.size(); i++) {
        load_shadow[i] += adjoint[i];
        adjoint[i] = -adjoint[i];
        seed[i] = 0;
    }
    __enzyme_autodiff(reinterpret_cast<void *>(multiply), &beam, &shadow, &displacements, &unused,
                      &forces, &adjoint);
}

} // namespace

__attribute__((used)) void *__enzyme_register_gradient_solve[] = {
    reinterpret_cast<void *>(solve), reinterpret_cast<void *>(solve_forward),
    reinterpret_cast<void *>(solve_reverse)};
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

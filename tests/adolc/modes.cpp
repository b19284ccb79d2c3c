// Every call of adjx/adolc.hpp in every first-order mode, away from the point that was taped. The
// right answers are central differences of the same program, run with no tape.
#include <adjx/adolc.hpp>

#include <cmath>
#include <cstdio>
#include <functional>

namespace
{

using vector = std::vector<double>;
using program = std::function<void(adjx::adolc_trace &, const adouble *, adouble *)>;

const int ranks = 3;
const int width = 2;
int rank;
int n;
adjx_comm_t comm;
const char *current;

void expect_near(const char *what, double got, double wanted)
{
    if (std::fabs(got - wanted) <= 1e-7 * (1 + std::fabs(wanted)))
        return;
    std::printf("%s, %s, %d values, rank %d: %.12g, not %.12g\n", current, what, n, rank, got,
                wanted);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

double global_dot(const vector &a, const vector &b)
{
    double sum = std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

vector wave(double phase)
{
    vector values(n);
    for (int i = 0; i < n; i++)
        values[i] = 1 + 0.3 * ((i + rank + static_cast<int>(phase)) % ranks) +
                    0.1 * std::sin(phase + i + 5 * rank);
    return values;
}

// y starts as 2x, so that what a call leaves alone keeps a derivative too.
vector evaluate(const program &run, adjx::adolc_trace &trace, const vector &point)
{
    std::vector<adouble> x(n);
    std::vector<adouble> y(n);
    vector result(n);
    for (int i = 0; i < n; i++) {
        if (isTaping())
            x[i] <<= point[i];
        else
            x[i] = point[i];
        y[i] = 2 * x[i];
    }
    run(trace, x.data(), y.data());
    for (int i = 0; i < n; i++) {
        y[i] *= x[i];
        result[i] = y[i].getValue();
        if (isTaping())
            y[i] >>= result[i];
    }
    return result;
}

vector slope(const program &run, adjx::adolc_trace &trace, const vector &point,
             const vector &direction)
{
    vector sides[2] = {point, point};
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < n; i++)
            sides[side][i] += (side == 0 ? 1e-5 : -1e-5) * direction[i];
        sides[side] = evaluate(run, trace, sides[side]);
    }
    for (int i = 0; i < n; i++)
        sides[0][i] = (sides[0][i] - sides[1][i]) / 2e-5;
    return sides[0];
}

void check_modes(const program &run)
{
    adjx::adolc_trace trace;
    vector point = wave(1);
    vector directions[width] = {wave(2), wave(3)};
    vector seeds[width] = {wave(4), wave(5)};
    const vector values = evaluate(run, trace, point);
    const vector slopes[width] = {slope(run, trace, point, directions[0]),
                                  slope(run, trace, point, directions[1])};
    trace_on(1);
    evaluate(run, trace, wave(0));
    trace_off();

    vector y(n);
    vector dy(n);
    vector adjoints[width] = {vector(n), vector(n)};
    double **const dxs = myalloc2(n, width);
    double **const dys = myalloc2(n, width);
    for (int i = 0; i < n * width; i++)
        dxs[i / width][i % width] = directions[i % width][i / width];
    fov_forward(1, n, n, width, point.data(), dxs, y.data(), dys);
    fos_forward(1, n, n, 0, point.data(), directions[0].data(), y.data(), dy.data());
    zos_forward(1, n, n, 1, point.data(), y.data());
    for (int i = 0; i < n; i++) {
        expect_near("replay", y[i], values[i]);
        expect_near("forward", dy[i], slopes[0][i]);
        for (int k = 0; k < width; k++)
            expect_near("vector forward", dys[i][k], slopes[k][i]);
    }
    myfree2(dxs);
    myfree2(dys);
    fos_reverse(1, n, n, seeds[0].data(), adjoints[0].data());
    expect_near("reverse", global_dot(adjoints[0], directions[0]), global_dot(seeds[0], slopes[0]));
    double *seed_rows[width] = {seeds[0].data(), seeds[1].data()};
    double *adjoint_rows[width] = {adjoints[0].data(), adjoints[1].data()};
    fov_reverse(1, n, n, width, seed_rows, adjoint_rows);
    for (int k = 0; k < width; k++)
        expect_near("vector reverse", global_dot(adjoints[k], directions[1]),
                    global_dot(seeds[k], slopes[1]));
}

// Message i carries (i + 1) x^2 and x to the next rank, which multiplies them and weighs the
// product by its rank + 1. So the gradient is 3 x^2 (next + 1) times the sum of 1 to `messages`.
void check_long_list()
{
    const size_t messages = 156;
    const int next = (rank + 1) % ranks;
    adjx::adolc_trace trace;
    double value = 0;
    trace_on(1);
    {
        adouble x;
        x <<= 1;
        std::vector<adouble> out(2 * messages);
        std::vector<adouble> in(3 * messages);
        std::vector<adjx::adolc_trace::request> open(1); // the first stays null
        for (size_t i = 0; i < messages; i++) {
            out[2 * i] = static_cast<double>(i + 1) * x * x;
            out[2 * i + 1] = x;
            open.push_back(trace.irecv(&in[3 * i], 3, (rank + ranks - 1) % ranks, 0, comm));
            open.push_back(trace.isend(&out[2 * i], 2, next, 0, comm));
        }
        trace.waitall(open.size(), open.data());
        adouble sum = 0;
        for (size_t i = 0; i < messages; i++)
            sum += (rank + 1) * in[3 * i] * in[3 * i + 1];
        sum >>= value;
    }
    trace_off();
    const double point = rank + 2;
    double slope = 0;
    current = "a long list";
    gradient(1, 1, &point, &slope);
    expect_near("gradient", slope, 1.5 * point * point * (next + 1) * messages * (messages + 1));
}

void check_failure(const std::function<void()> &call, adjx_status_t wanted)
{
    adjx_status_t got = ADJX_OK;
    try {
        call();
    } catch (const adjx::error &error) {
        got = error.status();
    }
    expect_near("status", got, wanted);
}

void check_all()
{
    const int next = (rank + 1) % ranks;
    const int previous = (rank + ranks - 1) % ranks;
    const size_t part = n / ranks;
    const size_t counts[ranks] = {part, 0, part - 1};
    const size_t mine[ranks] = {counts[rank], counts[rank], counts[rank]};
    const size_t displs[ranks] = {part, 0, 0};
#define CASE(...)                                                                   \
    {                                                                               \
#__VA_ARGS__, [&](adjx::adolc_trace & t, [[maybe_unused]] const adouble *x, \
                          adouble *y) { __VA_ARGS__; }                              \
    }
    const std::pair<const char *, program> cases[] = {
        CASE(t.sendrecv(x, n - 1, next, 0, y, n, MPI_ANY_SOURCE, 0, comm)),
        CASE(t.sendrecv(y, n, rank == 0 ? ADJX_PROC_NULL : rank - 1, 0, y, n,
                        rank == 2 ? ADJX_PROC_NULL : next, 0, comm)),
        CASE(adjx::adolc_trace::request open[] = {t.irecv(y, part, previous, 0, comm),
                                                  t.issend(x, part, next, 0, comm),
                                                  t.isend(x + 1, part, next, 0, comm)};
             y[n - 1] = x[0] * x[1]; t.recv(y + part, part, previous, 0, comm); t.waitall(3, open)),
        CASE(t.sendrecv(x, 0, next, 0, y, 0, previous, 0, comm)),
        CASE(t.bcast(y, n, 1, comm)),
        CASE(t.reduce(x, y, n, ADJX_PROD, 2, comm)),
        CASE(t.allreduce(y, y, n, ADJX_SUM, comm)),
        CASE(t.allreduce(x, y, n, ADJX_MAX, comm)),
        CASE(t.scan(x, y, n, ADJX_PROD, comm)),
        CASE(t.exscan(x, y, n, ADJX_SUM, comm)),
        CASE(t.reduce_scatter_block(x, y, part, ADJX_MIN, comm)),
        CASE(t.gather(x, y, part, 1, comm)),
        CASE(t.scatter(x, y, part, 0, comm)),
        CASE(t.allgather(x, y, part, comm)),
        CASE(t.alltoall(x, y, part, comm)),
        CASE(t.gatherv(x, counts[rank], y, counts, displs, 2, comm)),
        CASE(t.scatterv(x, counts, displs, y, counts[rank], 1, comm)),
        CASE(t.allgatherv(x, counts[rank], y, counts, nullptr, comm)),
        CASE(t.alltoallv(x, counts, displs, y, mine, nullptr, comm)),
    };
    for (const auto &entry : cases) {
        current = entry.first;
        check_modes(entry.second);
    }
    current = "failures";
    check_failure([] { adjx::adolc_trace().send(nullptr, 0, ranks, 0, comm); }, ADJX_ERR_ARGUMENT);
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    adjx::detail::check(adjx_init(nullptr));
    adjx::detail::check(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    check_long_list();
    for (const int length : {7, 3301}) {
        n = length;
        check_all();
    }
    // The last tape has outlived its trace.
    check_failure(
        [] {
            vector y(n);
            zos_forward(1, n, n, 0, wave(0).data(), y.data());
        },
        ADJX_ERR_HANDLE);
    return MPI_Finalize();
}

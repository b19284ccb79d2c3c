// Usage: medi_freed_sends [LAG]. On 2 ranks, a send is freed before its receive is posted, and the
// tape is then reset. Its data must arrive, and its memory must come back. The receiver stays LAG
// messages behind, so that with a lag above 0 some send is always unfinished.
#include "toy.hpp"

#include <cstdio>

namespace
{

using namespace medi;
using number = toy::number<double>;

constexpr int COUNT = 1 << 17; // 1 MiB of values
constexpr int ROUNDS = 40;

void expect(bool holds, const char *what)
{
    if (holds)
        return;
    std::printf("expected that %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

uint64_t shared_bytes()
{
    adjx_stats_t stats = ADJX_STATS_INIT;
    adjx::detail::check(adjx_get_stats(&stats));
    return stats.shared_bytes;
}

void send_and_forget(std::vector<number> &x, int round, AMPI_Datatype type)
{
    AMPI_Request request;
    x.front() = x.back() = round;
    number::getTape().registerInput(x.front());
    AMPI_Isend(x.data(), COUNT, type, 1, 0, MPI_COMM_WORLD, &request);
    AMPI_Request_free(&request);
}

void receive(std::vector<number> &y, int round, AMPI_Datatype type)
{
    AMPI_Recv(y.data(), COUNT, type, 0, 0, MPI_COMM_WORLD, AMPI_STATUS_IGNORE);
    expect(y.front().value() == round && y.back().value() == round, "the data arrives");
}

void run_rounds(int lag, AMPI_Datatype type)
{
    const int rank = getCommRank(MPI_COMM_WORLD);
    std::vector<number> numbers(COUNT);
    uint64_t warm = 0;
    for (int round = 0; round < ROUNDS + lag; round++) {
        number::getTape().setActive();
        if (rank == 0 && round < ROUNDS)
            send_and_forget(numbers, round, type);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1 && round >= lag)
            receive(numbers, round - lag, type);
        number::getTape().reset();
        MPI_Barrier(MPI_COMM_WORLD);
        warm = round == 7 ? shared_bytes() : warm;
    }
    expect(shared_bytes() <= warm + (8 << 20), "the memory of the sends comes back");
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    AMPI_Init(&argc, &argv);
    {
        const toy::mpi_types<number> types;
        if (argc == 1)
            run_rounds(0, types.MPI_TYPE);
        run_rounds(argc == 1 ? 2 : std::stoi(argv[1]), types.MPI_TYPE);
    }
    return AMPI_Finalize();
}

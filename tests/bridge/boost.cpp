// Boost.MPI posts in its headers and waits in its library. On 3 ranks.
#include "expect.h"

#include <boost/mpi.hpp>
#include <boost/serialization/string.hpp>
#include <boost/serialization/vector.hpp>

#include <array>
#include <functional>
#include <iostream>

namespace mpi = boost::mpi;

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): one should end the test
{
    MPI_Init(&argc, &argv);
    {
        const mpi::communicator world;
        const int next = (world.rank() + 1) % 3;
        const int previous = (world.rank() + 2) % 3;
        const double mine = world.rank();
        const std::vector<std::string> words(1000, std::to_string(world.rank()));
        double number = -1;
        std::vector<std::string> their_words;
        std::array<mpi::request, 4> requests = {
            world.irecv(previous, 0, number), world.isend(next, 0, mine),
            world.irecv(previous, 1, their_words), world.isend(next, 1, words)};
        requests[0].wait();
        mpi::wait_all(requests.begin() + 1, requests.end());
        EXPECT(static_cast<int>(number == previous && their_words.size() == 1000));

        const std::string joined = mpi::all_reduce(world, their_words.back(), std::plus<>());
        const double sum =
            mpi::all_reduce(world.split(world.rank() % 2), mine, std::plus<double>());
        std::vector<double> sums;
        mpi::all_gather(world, sum, sums);
        EXPECT(static_cast<int>(joined == "201" && sums == std::vector<double>{2, 1, 2}));
        if (world.rank() == 0)
            std::cout << joined << '\n';
    }
    return MPI_Finalize();
}

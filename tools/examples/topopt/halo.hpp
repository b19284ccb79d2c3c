#pragma once

#include "strip.hpp"

#include <array>

// Fills the ghost columns of a field from the neighbours, and with 0 at the ends of the mesh.
class Halo
{
public:
    Halo(const Strip &strip, size_t height);
    ~Halo();
    Halo(const Halo &) = delete;
    Halo &operator=(const Halo &) = delete;

    void exchange(Field &field);

private:
    size_t height_;
    std::vector<double> outgoing_; // for the left neighbour, then for the right one
    std::vector<double> incoming_;
    std::array<MPI_Request, 4> requests_{};
};

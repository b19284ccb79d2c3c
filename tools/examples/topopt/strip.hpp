// One rank's share of a mesh of square elements: some whole columns.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <vector>

// Values column by column, with a ghost column at each end. A column of nodes goes with the
// elements to its left, so the clamped edge is rank 0's ghost column, which stays 0.
using Field = std::vector<double>;

struct Strip {
    Strip(MPI_Comm parent, size_t mesh_columns, size_t mesh_rows)
        : comm(parent), all_columns(mesh_columns), rows(mesh_rows)
    {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &ranks);
        first = first_of(rank);
        columns = first_of(rank + 1) - first;
    }

    [[nodiscard]] size_t first_of(int owner) const
    {
        return all_columns * static_cast<size_t>(owner) / static_cast<size_t>(ranks);
    }

    [[nodiscard]] size_t unknowns_per_column() const
    {
        return 2 * (rows + 1);
    }

    [[nodiscard]] Field element_field(double value = 0) const
    {
        Field field((columns + 2) * rows, value);
        return field;
    }

    [[nodiscard]] Field node_field() const
    {
        return Field((columns + 2) * unknowns_per_column());
    }

    // Over all ranks, without the ghosts.
    [[nodiscard]] double dot(const Field &a, const Field &b) const
    {
        const size_t height = a.size() / (columns + 2);
        double mine = 0;
        double all = 0;
        for (size_t i = height; i < (columns + 1) * height; i++)
            mine += a[i] * b[i];
        MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, comm);
        return all;
    }

    MPI_Comm comm;
    size_t all_columns;
    size_t rows;
    int rank = 0;
    int ranks = 1;
    size_t first = 0;
    size_t columns = 0;
};

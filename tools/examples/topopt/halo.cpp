#include "halo.hpp"

Halo::Halo(const Strip &strip, size_t height)
    : height_(height), outgoing_(2 * height), incoming_(2 * height)
{
    const int count = static_cast<int>(height);
    const std::array<int, 2> neighbours = {strip.rank > 0 ? strip.rank - 1 : MPI_PROC_NULL,
                                           strip.rank + 1 < strip.ranks ? strip.rank + 1
                                                                        : MPI_PROC_NULL};
    for (size_t side = 0; side < 2; side++) {
        MPI_Recv_init(&incoming_[side * height], count, MPI_DOUBLE, neighbours[side], 0, strip.comm,
                      &requests_[side]);
        MPI_Send_init(&outgoing_[side * height], count, MPI_DOUBLE, neighbours[side], 0, strip.comm,
                      &requests_[2 + side]);
    }
}

Halo::~Halo()
{
    for (MPI_Request &request : requests_)
        MPI_Request_free(&request);
}

void Halo::exchange(Field &field)
{
    const size_t right_ghost = field.size() - height_;
    for (size_t i = 0; i < height_; i++) {
        outgoing_[i] = field[height_ + i];
        outgoing_[height_ + i] = field[right_ghost - height_ + i];
    }
    MPI_Startall(4, requests_.data());
    MPI_Waitall(4, requests_.data(), MPI_STATUSES_IGNORE);
    for (size_t i = 0; i < height_; i++) {
        field[i] = incoming_[i];
        field[right_ghost + i] = incoming_[height_ + i];
    }
}

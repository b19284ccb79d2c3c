// As a Python module: it is loaded after MPI has started, and differentiates a product.
#include "toy.hpp"

extern "C" double product_gradient()
{
    using number = toy::number<double>;
    medi::AMPI_Init_common();
    const toy::mpi_types<number> types;
    number x = medi::getCommRank(MPI_COMM_WORLD) + 2;
    number left;
    number product;
    const int other = 1 - medi::getCommRank(MPI_COMM_WORLD);
    number::getTape().setActive();
    number::getTape().registerInput(x);
    medi::AMPI_Sendrecv(&x, 1, types.MPI_TYPE, other, 0, &left, 1, types.MPI_TYPE, other, 0,
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    medi::AMPI_Allreduce(&left, &product, 1, types.MPI_TYPE, medi::AMPI_PROD, MPI_COMM_WORLD);
    product.gradient() = other;
    number::getTape().evaluate();
    return x.gradient();
}

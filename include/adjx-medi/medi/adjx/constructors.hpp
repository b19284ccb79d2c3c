// Derived datatypes. MPI makes each, and the same blocks give its runs.
#ifndef ADJX_MEDI_CONSTRUCTORS_HPP
#define ADJX_MEDI_CONSTRUCTORS_HPP

#include "datatypes.hpp"

namespace adjx
{
namespace ampi
{

// Adds `count` items of `part` at `offset`.
inline void append(layout &whole, MPI_Aint offset, int count, const layout &part)
{
    if (part.numbers != nullptr && whole.numbers != nullptr && part.numbers != whole.numbers)
        fail("a datatype holds two types of the AD tool; send them apart");
    whole.numbers = part.numbers != nullptr ? part.numbers : whole.numbers;
    for (int item = 0; item < count; item++) {
        for (run next : part.runs) {
            next.offset += offset + item * part.extent;
            whole.cells += next.count * cells_of(next);
            run *const last = whole.runs.empty() ? nullptr : &whole.runs.back();
            if (last != nullptr && last->is_number == next.is_number && last->bytes == next.bytes &&
                last->offset + static_cast<MPI_Aint>(last->count * last->bytes) == next.offset)
                last->count += next.count;
            else
                whole.runs.push_back(next);
        }
    }
}

// make(&mpi) is MPI's constructor, and add(whole, i) appends block i.
template <class Make, class Add>
int construct(medi::AMPI_Datatype *made, Make make, MPI_Aint blocks, Add add)
{
    layout whole{MPI_DATATYPE_NULL, form::derived, nullptr, 0, 0, 0, {}};
    const int result = make(&whole.mpi);
    if (result != MPI_SUCCESS)
        return result;
    MPI_Aint lower_bound = 0;
    MPI_Count bytes = 0;
    MPI_Type_get_extent(whole.mpi, &lower_bound, &whole.extent);
    MPI_Type_size_x(whole.mpi, &bytes);
    whole.bytes = static_cast<size_t>(bytes);
    for (MPI_Aint i = 0; i < blocks; i++)
        add(whole, i);
    *made = new medi::MpiTypeInterface(std::move(whole));
    return MPI_SUCCESS;
}

} // namespace ampi
} // namespace adjx

namespace medi
{

#define ADJX_MEDI_CONSTRUCTOR(name, parameters, arguments, blocks, offset, length, part)       \
    inline int AMPI_Type_##name(ADJX_MEDI_LIST parameters, AMPI_Datatype *made)                \
    {                                                                                          \
        return adjx::ampi::construct(                                                          \
            made,                                                                              \
            [&](MPI_Datatype *mpi) { return MPI_Type_##name(ADJX_MEDI_LIST arguments, mpi); }, \
            blocks,                                                                            \
            [&](adjx::ampi::layout &whole, MPI_Aint i) {                                       \
                (void)i;                                                                       \
                adjx::ampi::append(whole, offset, length, *(part));                            \
            });                                                                                \
    }
#define ADJX_MEDI_LIST(...) __VA_ARGS__

// clang-format off
ADJX_MEDI_CONSTRUCTOR(contiguous, (int count, AMPI_Datatype old), (count, old->mpi), 1, 0, count, old)
ADJX_MEDI_CONSTRUCTOR(dup, (AMPI_Datatype old), (old->mpi), 1, 0, 1, old)
ADJX_MEDI_CONSTRUCTOR(create_resized, (AMPI_Datatype old, MPI_Aint bound, MPI_Aint extent),
                      (old->mpi, bound, extent), 1, 0, 1, old)
ADJX_MEDI_CONSTRUCTOR(vector, (int count, int length, int stride, AMPI_Datatype old),
                      (count, length, stride, old->mpi), count, i * stride * old->extent, length, old)
ADJX_MEDI_CONSTRUCTOR(create_hvector, (int count, int length, MPI_Aint stride, AMPI_Datatype old),
                      (count, length, stride, old->mpi), count, i * stride, length, old)
ADJX_MEDI_CONSTRUCTOR(indexed, (int count, const int *lengths, const int *at, AMPI_Datatype old),
                      (count, lengths, at, old->mpi), count, at[i] * old->extent, lengths[i], old)
ADJX_MEDI_CONSTRUCTOR(create_hindexed,
                      (int count, const int *lengths, const MPI_Aint *at, AMPI_Datatype old),
                      (count, lengths, at, old->mpi), count, at[i], lengths[i], old)
ADJX_MEDI_CONSTRUCTOR(create_indexed_block, (int count, int length, const int *at, AMPI_Datatype old),
                      (count, length, at, old->mpi), count, at[i] * old->extent, length, old)
ADJX_MEDI_CONSTRUCTOR(create_hindexed_block,
                      (int count, int length, const MPI_Aint *at, AMPI_Datatype old),
                      (count, length, at, old->mpi), count, at[i], length, old)
// clang-format on
#undef ADJX_MEDI_CONSTRUCTOR
#undef ADJX_MEDI_LIST

inline int AMPI_Type_create_struct(int count, const int *lengths, const MPI_Aint *offsets,
                                   const AMPI_Datatype *parts, AMPI_Datatype *made)
{
    std::vector<MPI_Datatype> natives(static_cast<size_t>(std::max(count, 0)));
    std::transform(parts, parts + natives.size(), natives.begin(),
                   [](AMPI_Datatype part) { return part->mpi; });
    return adjx::ampi::construct(
        made,
        [&](MPI_Datatype *mpi) {
            return MPI_Type_create_struct(count, lengths, offsets, natives.data(), mpi);
        },
        count,
        [&](adjx::ampi::layout &whole, MPI_Aint i) {
            adjx::ampi::append(whole, offsets[i], lengths[i], *parts[i]);
        });
}

inline int AMPI_Type_create_subarray(int axes, const int *sizes, const int *subsizes,
                                     const int *starts, int order, AMPI_Datatype old,
                                     AMPI_Datatype *made)
{
    MPI_Aint items = 1;
    for (int axis = 0; axis < axes; axis++)
        items *= subsizes[axis];
    return adjx::ampi::construct(
        made,
        [&](MPI_Datatype *mpi) {
            return MPI_Type_create_subarray(axes, sizes, subsizes, starts, order, old->mpi, mpi);
        },
        items,
        [&](adjx::ampi::layout &whole, MPI_Aint item) {
            MPI_Aint offset = 0;
            MPI_Aint stride = old->extent;
            for (int fastest = 0; fastest < axes; fastest++) {
                const int axis = order == MPI_ORDER_C ? axes - 1 - fastest : fastest;
                offset += (starts[axis] + item % subsizes[axis]) * stride;
                item /= subsizes[axis];
                stride *= sizes[axis];
            }
            adjx::ampi::append(whole, offset, 1, *old);
        });
}

// MeDiPack's own names for some, and those of MPI 1.
constexpr auto AMPI_Type_create_contiguous = AMPI_Type_contiguous;
constexpr auto AMPI_Type_indexed_block = AMPI_Type_create_indexed_block;
constexpr auto AMPI_Type_hvector = AMPI_Type_create_hvector;
constexpr auto AMPI_Type_hindexed = AMPI_Type_create_hindexed;
constexpr auto AMPI_Type_struct = AMPI_Type_create_struct;

inline int AMPI_Type_commit(AMPI_Datatype *type)
{
    return MPI_Type_commit(&(*type)->mpi);
}

inline int AMPI_Type_free(AMPI_Datatype *type)
{
    (*type)->release();
    *type = nullptr;
    return MPI_SUCCESS;
}

// The datatype of MINLOC and MAXLOC for a type of the AD tool.
template <class Number> AMPI_Datatype createPairType(AMPI_Datatype number)
{
    const int lengths[] = {1, 1};
    const MPI_Aint offsets[] = {0, sizeof(Number)};
    const AMPI_Datatype parts[] = {number, AMPI_INT}; // NOLINT(misc-misplaced-const)
    AMPI_Datatype fields = nullptr;
    AMPI_Datatype pair = nullptr;
    if (AMPI_Type_create_struct(2, lengths, offsets, parts, &fields) != MPI_SUCCESS ||
        AMPI_Type_create_resized(fields, 0, sizeof(PairWithInt<Number>), &pair) != MPI_SUCCESS)
        adjx::ampi::fail("MPI cannot make a datatype; read its message");
    AMPI_Type_free(&fields);
    AMPI_Type_commit(&pair);
    pair->kind = adjx::ampi::form::pair;
    return pair;
}

} // namespace medi

#endif

// The classes that CoDiPack's own codiMpiTypes.hpp builds on. That header then works as it is, from
// any include path and under CODI_EnableMPI. Only MpiTypeDefault and the pair type do anything.
#ifndef ADJX_MEDI_CODIPACK_SHELLS_HPP
#define ADJX_MEDI_CODIPACK_SHELLS_HPP

#include "../medi.hpp"
#include "codipack.hpp"

namespace medi
{

template <class Tool> class MpiTypeDefault : public MpiTypeInterface
{
public:
    using Type = typename Tool::Type;

    MpiTypeDefault(Tool * /*unused*/, MPI_Datatype bytes_of_one, MPI_Datatype /*the_same*/)
        : MpiTypeInterface(
              adjx::ampi::single(bytes_of_one, sizeof(Type), adjx::ampi::codipack_tool<Type>()))
    {
    }
};

template <class... Unused> struct FunctionHelper;

template <class Functions> struct OperatorHelper {
    void init()
    {
    }
    void finalize()
    {
    }
    static AMPI_Op convertOperator(AMPI_Op op)
    {
        return op;
    }
    template <class Number> static AMPI_Datatype createIntType(Number *number)
    {
        return createPairType<typename Number::Type>(number);
    }
    static void freeIntType(AMPI_Datatype &pair)
    {
        AMPI_Type_free(&pair);
    }
};

struct AdjointInterface {
};

struct HandleBase {
    using Function = void (*)(HandleBase *, AdjointInterface *);
    Function funcReverse, funcForward, funcPrimal;
};

struct ADToolInterface {
    ADToolInterface(MPI_Datatype /*primal*/, MPI_Datatype /*adjoint*/)
    {
    }
    void createPrimalTypeBuffer() = delete;
    void createIndexTypeBuffer() = delete;
    void deletePrimalTypeBuffer() = delete;
    void deleteIndexTypeBuffer() = delete;
};

template <class... Unused> struct ADToolBase : ADToolInterface {
    using ADToolInterface::ADToolInterface;
};

template <class Tool, bool restores, bool modifies, class... Unused>
struct ADToolImplCommon : ADToolInterface {
    using ADToolInterface::ADToolInterface;
};

} // namespace medi

#endif

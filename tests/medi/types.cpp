// Types that only have to compile.
#if __has_include(<codi.hpp>)
#include <codi.hpp>
#include <codi/tools/mpi/codiMpiTypes.hpp>

template struct codi::CoDiMpiTypes<codi::RealReverseGen<float>>;
template struct codi::CoDiMpiTypes<codi::RealReversePrimalIndexGen<float>>;
template struct codi::CoDiMpiTypes<codi::RealForwardGen<float>>;
template struct codi::CoDiMpiTypes<codi::RealReverseTag>;
#endif

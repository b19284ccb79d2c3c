// CoDiPack's codiMpiTypes.hpp includes this.
#include "../adjx/codipack_shells.hpp"

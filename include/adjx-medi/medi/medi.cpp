// Programs include this once for MeDiPack's definitions. Here they are all in the headers.
#include "medi.hpp"

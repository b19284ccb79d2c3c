// MeDiPack's interface, written over adjx. See docs/codipack.md.
#ifndef ADJX_MEDI_MEDI_HPP
#define ADJX_MEDI_MEDI_HPP

// The release whose interface this is.
#define MEDI_MAJOR_VERSION 1
#define MEDI_MINOR_VERSION 3
#define MEDI_BUILD_VERSION 3
#define MEDI_VERSION "1.3.3"

#include "adjx/collectives.hpp"
#include "adjx/constructors.hpp"
#include "adjx/messages.hpp"
#include "adjx/names.hpp"

#endif

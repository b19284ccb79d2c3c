/* The element types. An element's number is its public handle. */
#pragma once

#include "core/base/compiler.h"

/* name, C type of one part, parts, MPI type, whether it can be active */
#define ADJX_ELEMENTS(X)                                  \
    X(F64, double, 1, MPI_DOUBLE, true)                   \
    X(F32, float, 1, MPI_FLOAT, true)                     \
    X(COMPLEX_F64, double, 2, MPI_C_DOUBLE_COMPLEX, true) \
    X(COMPLEX_F32, float, 2, MPI_C_FLOAT_COMPLEX, true)   \
    X(I8, int8_t, 1, MPI_INT8_T, false)                   \
    X(I16, int16_t, 1, MPI_INT16_T, false)                \
    X(I32, int32_t, 1, MPI_INT32_T, false)                \
    X(I64, int64_t, 1, MPI_INT64_T, false)                \
    X(U8, uint8_t, 1, MPI_UINT8_T, false)                 \
    X(U16, uint16_t, 1, MPI_UINT16_T, false)              \
    X(U32, uint32_t, 1, MPI_UINT32_T, false)              \
    X(U64, uint64_t, 1, MPI_UINT64_T, false)              \
    X(BYTE, unsigned char, 1, MPI_BYTE, false)

typedef enum {
    ADJX_ELEMENT_MIXED, /* a layout with several kinds of element, or with none */
#define ADJX_ENUMERATE(name, part, parts, mpi, active) ADJX_ELEMENT_##name,
    ADJX_ELEMENTS(ADJX_ENUMERATE)
#undef ADJX_ENUMERATE
    ADJX_ELEMENT_END
} adjx_element_t;

typedef struct {
    const char *name;
    uint8_t bytes;
    uint8_t part_bytes;
    bool can_be_active;
} adjx_element_info_t;

extern const adjx_element_info_t adjx_elements[ADJX_ELEMENT_END];

#include "core/types/kernels.h"

#include <string.h>

adjx_kernels_t adjx_kernels;

/* memcpy is how C says "unaligned load": each one compiles to one instruction. */
#define ADD_STEP(type)                                         \
    for (; bytes - at >= sizeof(type); at += sizeof(type)) {   \
        type left;                                             \
        type right;                                            \
        memcpy(&left, (char *)sum + at, sizeof left);          \
        memcpy(&right, (const char *)term + at, sizeof right); \
        left += right;                                         \
        memcpy((char *)sum + at, &left, sizeof left);          \
    }

#define DEFINE_ADD(name, scalar, vector_bytes, target)                                   \
    target static void name(void *restrict sum, const void *restrict term, size_t bytes) \
    {                                                                                    \
        typedef scalar vector_t __attribute__((vector_size(vector_bytes)));              \
        size_t at = 0;                                                                   \
        ADD_STEP(vector_t)                                                               \
        ADD_STEP(scalar)                                                                 \
    }

/* The empty asm stops the compiler from splitting the loop into a memcpy and a memset. */
#define COPY_AND_ZERO_STEP(type)                             \
    for (; bytes - at >= sizeof(type); at += sizeof(type)) { \
        type value;                                          \
        memcpy(&value, (char *)from + at, sizeof value);     \
        memcpy((char *)to + at, &value, sizeof value);       \
        memset((char *)from + at, 0, sizeof value);          \
        __asm__ volatile("" ::: "memory");                   \
    }

#define DEFINE_KERNELS(set, vector_bytes, target)                                                \
    DEFINE_ADD(add_f64_##set, double, vector_bytes, target)                                      \
    DEFINE_ADD(add_f32_##set, float, vector_bytes, target)                                       \
    target static void copy_and_zero_##set(void *restrict to, void *restrict from, size_t bytes) \
    {                                                                                            \
        typedef float vector_t __attribute__((vector_size(vector_bytes)));                       \
        size_t at = 0;                                                                           \
        COPY_AND_ZERO_STEP(vector_t)                                                             \
        COPY_AND_ZERO_STEP(uint32_t)                                                             \
    }                                                                                            \
    static const adjx_kernels_t set = {#set, add_f64_##set, add_f32_##set, copy_and_zero_##set};

DEFINE_KERNELS(portable, 16, )
#ifdef __x86_64__
DEFINE_KERNELS(avx2, 32, __attribute__((target("avx2"))))
DEFINE_KERNELS(avx512, 64, __attribute__((target("avx512f"))))
#endif

const adjx_kernels_t *adjx_kernels_supported(size_t index)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && index-- == 0)
        return &avx512;
    if (__builtin_cpu_supports("avx2") && index-- == 0)
        return &avx2;
#endif
    return index == 0 ? &portable : NULL;
}

void adjx_kernels_choose(void)
{
    adjx_kernels = *adjx_kernels_supported(0);
}

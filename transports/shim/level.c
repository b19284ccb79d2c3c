/* adjx_run asks for MPI_THREAD_MULTIPLE, because only then does Open MPI lock its worker. Where
 * that level would make MPI fail, the program keeps its own, and adjx makes a worker of its own. */
#include "transports/shim/interpose.h"

#include <mpi.h>
#include <ucp/api/ucp.h>

#define LEVEL "OMPI_MPI_THREAD_LEVEL"

static bool ucx_lacks_threads(void)
{
    __typeof__(ucp_lib_query) *query = NULL;
    ucp_lib_attr_t library = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    return adjx_find_function(RTLD_DEFAULT, "ucp_lib_query", &query) && query(&library) == UCS_OK &&
           library.max_thread_level != UCS_THREAD_MODE_MULTI;
}

/* Only osc/pt2pt can make the windows of a job with one rank, which the bridge must not break. */
static bool windows_lack_threads(void)
{
    const char *const components = getenv("OMPI_MCA_osc");
    if (adjx_is_set_to("OMPI_COMM_WORLD_SIZE", "1") &&
        dlsym(RTLD_DEFAULT, "adjx_mpi_interposes") != NULL)
        return true;
    return components != NULL && components[0] != '^' && strstr(components, "pt2pt") != NULL;
}

/* Open MPI applies the variable to MPI_Init alone. MPI may provide more than was required. */
static int choose_level(int required)
{
    if (!adjx_is_set_to(LEVEL, "3"))
        return required;
    /* A program that does not link adjx has yet to load UCX. */
    if (dlsym(RTLD_DEFAULT, "ucp_lib_query") == NULL)
        (void)dlopen(ADJX_LIBUCP, RTLD_LAZY | RTLD_GLOBAL);
    const bool has_plain_ucx = ucx_lacks_threads();
    if (!has_plain_ucx && !windows_lack_threads())
        return MPI_THREAD_MULTIPLE;
    (void)unsetenv(LEVEL);
    /* pml/ucx would decline. */
    if (has_plain_ucx && required == MPI_THREAD_MULTIPLE && adjx_is_set_to("OMPI_MCA_pml", "ucx"))
        (void)unsetenv("OMPI_MCA_pml");
    return required;
}

/* Fortran bindings and profilers enter at PMPI_. */
#define CHOOSING_THE_LEVEL(init, init_thread)                                         \
    ADJX_EXPORT int init(int *argc, char ***argv)                                     \
    {                                                                                 \
        ADJX_FIND_REAL(init, ADJX_LIBMPI)                                             \
        (void)choose_level(MPI_THREAD_SINGLE);                                        \
        return real(argc, argv);                                                      \
    }                                                                                 \
    ADJX_EXPORT int init_thread(int *argc, char ***argv, int required, int *provided) \
    {                                                                                 \
        ADJX_FIND_REAL(init_thread, ADJX_LIBMPI)                                      \
        return real(argc, argv, choose_level(required), provided);                    \
    }

CHOOSING_THE_LEVEL(MPI_Init, MPI_Init_thread)
CHOOSING_THE_LEVEL(PMPI_Init, PMPI_Init_thread)

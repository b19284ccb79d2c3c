/* Open MPI locks its worker only at MPI_THREAD_MULTIPLE, so the shim starts MPI at that level. The
 * program is still told the level that it asked for, as Open MPI would tell it. Where the higher
 * level would make MPI fail, MPI runs at the program's own, and adjx makes a worker of its own. */
#include "transports/shim/interpose.h"
#include "transports/shim/sessions.h"
#include "transports/shim/shim.h"

#include <mpi.h>

/* The highest level that the program is told of. */
static int asked = MPI_THREAD_MULTIPLE;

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

static bool should_raise(int required)
{
    /* With this variable the user chooses Open MPI's level. A session has chosen one already. */
    if (getenv("OMPI_MPI_THREAD_LEVEL") != NULL || adjx_session_came_first ||
        required < MPI_THREAD_SINGLE || required > MPI_THREAD_MULTIPLE)
        return false;
    /* A program that does not link adjx has yet to load UCX. */
    if (dlsym(RTLD_DEFAULT, "ucp_lib_query") == NULL)
        (void)dlopen(ADJX_LIBUCP, RTLD_LAZY | RTLD_GLOBAL);
    if (!ucx_lacks_threads())
        return !windows_lack_threads();
    /* pml/ucx would decline. */
    if (required == MPI_THREAD_MULTIPLE && adjx_is_set_to("OMPI_MCA_pml", "ucx"))
        (void)unsetenv("OMPI_MCA_pml");
    return false;
}

static int tell_the_program(int result, int *provided)
{
    if (result == MPI_SUCCESS && *provided > asked)
        *provided = asked;
    return result;
}

static int start_mpi_at(int *argc, char ***argv, int level, int *provided)
{
    ADJX_FIND_REAL(PMPI_Init_thread, ADJX_LIBMPI)
    return real(argc, argv, level, provided);
}

static int start_raised(int *argc, char ***argv, int required, int *provided)
{
    asked = required;
    return tell_the_program(start_mpi_at(argc, argv, MPI_THREAD_MULTIPLE, provided), provided);
}

ADJX_EXPORT int PMPI_Init(int *argc, char ***argv)
{
    ADJX_FIND_REAL(PMPI_Init, ADJX_LIBMPI)
    int provided = MPI_THREAD_SINGLE;
    return should_raise(MPI_THREAD_SINGLE) ? start_raised(argc, argv, MPI_THREAD_SINGLE, &provided)
                                           : real(argc, argv);
}

ADJX_EXPORT int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    return should_raise(required) ? start_raised(argc, argv, required, provided)
                                  : start_mpi_at(argc, argv, required, provided);
}

ADJX_EXPORT int adjx_ompi_query_thread(int *provided)
{
    ADJX_FIND_REAL(PMPI_Query_thread, ADJX_LIBMPI)
    return real(provided);
}

ADJX_EXPORT int PMPI_Query_thread(int *provided)
{
    return tell_the_program(adjx_ompi_query_thread(provided), provided);
}

ADJX_PROFILED(Init, (int *argc, char ***argv), (argc, argv))
ADJX_PROFILED(Init_thread, (int *argc, char ***argv, int required, int *provided),
              (argc, argv, required, provided))
ADJX_PROFILED(Query_thread, (int *provided), (provided))

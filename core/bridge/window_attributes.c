/* A window from MPI_Win_allocate is of another kind to MPI, but must not look so. */
#include "core/bridge/windows.h"

#include <string.h>

int adjx_link_window_attribute(MPI_Win win, int keyval, void *value, int *flag)
{
    static const int flavour = MPI_WIN_FLAVOR_ALLOCATE;
    const adjx_mpi_window_t *const twin = adjx_bridge_window(win);
    int code = MPI_SUCCESS;
    if (ADJX_IN_WINDOW_CALL(code, PMPI_Win_get_attr(win, keyval, value, flag)) == MPI_SUCCESS &&
        keyval == MPI_WIN_CREATE_FLAVOR && twin != NULL && twin->is_allocated)
        *(const int **)value = &flavour;
    return code;
}

int adjx_link_note_hints(int result, MPI_Win win, MPI_Info info)
{
    adjx_mpi_window_t *const twin = adjx_bridge_window(win);
    char value[sizeof "false"] = "";
    int is_set = 0;
    if (result == MPI_SUCCESS && twin != NULL && info != MPI_INFO_NULL)
        (void)PMPI_Info_get(info, "no_locks", sizeof value - 1, value, &is_set);
    if (is_set)
        twin->has_no_locks = strcmp(value, "true") == 0;
    return result;
}

int adjx_link_add_hints(int result, MPI_Win win, const MPI_Info *info)
{
    const adjx_mpi_window_t *const twin = adjx_bridge_window(win);
    if (result != MPI_SUCCESS || twin == NULL || !twin->is_allocated)
        return result;
    return PMPI_Info_set(*info, "no_locks", twin->has_no_locks ? "true" : "false");
}

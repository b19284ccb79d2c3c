/* Open MPI's own functions, where it has the worker patch. Run it without the shim. */
#include <adjx.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    int works = 0;
#ifdef MPI_EXPOSE_UCP_WORKER
    adjx_info_t info = ADJX_INFO_INIT;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &works);
    void *const worker = MPI_mca_UCP_get_worker();
    if (worker != NULL)
        MPI_mca_UCP_worker_progress(worker);
    works = worker != NULL && adjx_init(NULL) == ADJX_OK && adjx_get_info(&info) == ADJX_OK &&
            info.worker == ADJX_WORKER_BORROWED && !info.worker_has_wakeup;
    puts(info.worker_reason != NULL ? info.worker_reason : adjx_error_message());
    MPI_Finalize();
#endif
    (void)argc, (void)argv;
    return !works;
}

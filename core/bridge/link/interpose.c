/* libadjx_mpi.so: MPI's own symbols, so that every library in a process agrees on who carries a
 * message. It defines the PMPI_ names too, where Fortran's bindings, ROMIO and profilers enter.
 * A call on a communicator or a request that is not adjx's goes on to MPI. */
#include "transports/shim/interpose.h"
#include "core/bridge/rows.h"

#include <stdio.h>
#include <unistd.h>

/* Another copy of adjx looks for this. */
ADJX_EXPORT extern const char adjx_mpi_interposes;
const char adjx_mpi_interposes = 1;

/* With MPI's library ahead of this one, some calls would never come here. */
__attribute__((constructor)) static void check_order(void)
{
    Dl_info first = {0};
    Dl_info ours = {0};
    (void)dladdr(dlsym(RTLD_DEFAULT, "PMPI_Rsend_init"), &first);
    (void)dladdr(&adjx_mpi_interposes, &ours);
    const bool is_first = first.dli_fbase == ours.dli_fbase;
    adjx_link_announce(is_first);
    /* A module that Python loads has no say in the order. Only its header's calls go to adjx. */
    int is_started = 0;
    if (is_first || (PMPI_Initialized(&is_started) == MPI_SUCCESS && is_started))
        return;
    (void)fprintf(
        stderr,
        "adjx: %s comes before libadjx_mpi, so only some MPI calls would go through adjx; "
        "link libadjx_mpi into the program ahead of it, or use adjx_run --bridge\n",
        first.dli_fname != NULL ? first.dli_fname : "MPI's library");
    _exit(1);
}

/* A profiler defines a call's MPI_ name, and goes on to the PMPI_ name, which leads back here. One
 * that comes after this library would never be called, so it is looked for. A library that defines
 * both names, as MPI's own does, is no profiler. Returns whether it has stored a function. */
static bool find_profiler(const char *pmpi_name, void *function)
{
    Dl_info outer = {0};
    Dl_info inner = {0};
    return dladdr(dlsym(RTLD_NEXT, pmpi_name + 1), &outer) != 0 &&
           dladdr(dlsym(RTLD_NEXT, pmpi_name), &inner) != 0 && outer.dli_fbase != inner.dli_fbase &&
           adjx_find_function(RTLD_NEXT, pmpi_name + 1, function);
}

/* Defines both names of a call. With no profiler, the MPI_ name goes on to `unprofiled`. */
#define INTERPOSE_WITH(unprofiled, result, prefix, name, parameters, arguments, body)       \
    static result run_##name parameters{body} ADJX_EXPORT result P##prefix##name parameters \
        __attribute__((alias("run_" #name)));                                               \
    ADJX_EXPORT result prefix##name parameters                                              \
    {                                                                                       \
        static __typeof__(run_##name) *_Atomic cached;                                      \
        __typeof__(run_##name) *next = cached;                                              \
        if (ADJX_UNLIKELY(next == NULL))                                                    \
            cached = next = find_profiler("P" #prefix #name, &next) ? next : (unprofiled);  \
        return next arguments;                                                              \
    }

#define INTERPOSE(result, prefix, name, ...) \
    INTERPOSE_WITH(run_##name, result, prefix, name, __VA_ARGS__)

#define UNLESS_CARRIED(prefix, name, arguments, is_carried) \
    if (!(is_carried)) {                                    \
        ADJX_FIND_REAL(P##prefix##name, ADJX_LIBMPI)        \
        return real arguments;                              \
    }

#define COMM adjx_link_carries_comm
#define REQUESTS adjx_link_carries_requests
#define MESSAGE adjx_link_carries_message
#define WINDOW adjx_link_carries_window
#define NOTHING() false

#define ADJX_MPI_ROW(prefix, name, parameters, arguments, reason, stage, x, y) \
    INTERPOSE(int, prefix, name, parameters, arguments, {                      \
        UNLESS_CARRIED(prefix, name, arguments, reason)                        \
        adjx_mpi_call_t call;                                                  \
        (void)(stage);                                                         \
        return adjx_link_run(&call, x, y);                                     \
    })

#define ADJX_MPI_PASSIVE(name, parameters, arguments, reason, expression) \
    INTERPOSE(int, MPI_, name, parameters, arguments, {                   \
        UNLESS_CARRIED(MPI_, name, arguments, reason)                     \
        return expression;                                                \
    })

/* These go on to the process's first PMPI_ name, since the shim chooses the thread level there. */
#define FOLLOWED_BY(name, parameters, arguments, expression)              \
    INTERPOSE_WITH(PMPI_##name, int, MPI_, name, parameters, arguments, { \
        ADJX_FIND_REAL(PMPI_##name, ADJX_LIBMPI)                          \
        return expression;                                                \
    })

#define ADJX_MPI_CONSTRUCTOR(name, parameters, arguments, hook, ...) \
    FOLLOWED_BY(name, parameters, arguments, hook(real arguments, __VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#include "adjx/mpi_calls.h"
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

FOLLOWED_BY(Init, (int *argc, char ***argv), (argc, argv), adjx_mpi_start(real(argc, argv)))
FOLLOWED_BY(Init_thread, (int *argc, char ***argv, int required, int *provided),
            (argc, argv, required, provided), adjx_mpi_start(real(argc, argv, required, provided)))
FOLLOWED_BY(Comm_free, (MPI_Comm * comm), (comm), adjx_link_free_comm(real, comm))
FOLLOWED_BY(Comm_disconnect, (MPI_Comm * comm), (comm), adjx_link_free_comm(real, comm))

/* A request needs no such calls, because its handle is a request of MPI's. */
INTERPOSE(MPI_Fint, MPI_, Message_c2f, (MPI_Message message), (message), {
    UNLESS_CARRIED(MPI_, Message_c2f, (message), MESSAGE(&message))
    return adjx_link_message_c2f(message);
})

INTERPOSE(MPI_Message, MPI_, Message_f2c, (MPI_Fint message), (message), {
    MPI_Message ours = adjx_link_message_f2c(message);
    UNLESS_CARRIED(MPI_, Message_f2c, (message), ours != NULL)
    return ours;
})

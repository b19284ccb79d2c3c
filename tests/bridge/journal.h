/* For a program that notes what it observes on each rank, and prints it all in order at its end. */
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_RANKS = 3,
    JOURNAL_BYTES = 1 << 16
};

static char journal[JOURNAL_BYTES];

__attribute__((format(printf, 1, 2))) static inline void note(const char *format, ...)
{
    const size_t used = strlen(journal);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(journal + used, sizeof journal - used, format, arguments);
    va_end(arguments);
}

static inline void note_status(const MPI_Status *status, MPI_Datatype type)
{
    int count = 0;
    int elements = 0;
    int cancelled = 0;
    MPI_Get_count(status, type, &count);
    MPI_Get_elements(status, type, &elements);
    MPI_Test_cancelled(status, &cancelled);
    note("from %d tag %d count %d elements %d cancelled %d\n", status->MPI_SOURCE, status->MPI_TAG,
         count, elements, cancelled);
}

/* Collective. */
static inline void print_journals(void)
{
    static char journals[MOST_RANKS][JOURNAL_BYTES];
    int own_rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Gather(journal, JOURNAL_BYTES, MPI_CHAR, journals, JOURNAL_BYTES, MPI_CHAR, 0,
               MPI_COMM_WORLD);
    for (int i = 0; i < ranks && own_rank == 0; i++)
        printf("rank %d\n%s", i, journals[i]);
}

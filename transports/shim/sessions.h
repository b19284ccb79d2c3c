/* Programs that use MPI's sessions. */
#pragma once

#include <stdbool.h>

/* Whether MPI_Session_init started MPI, ahead of any MPI_Init. */
extern bool adjx_session_came_first;

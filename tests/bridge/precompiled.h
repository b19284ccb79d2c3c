/* A library that was built without adjx/mpi.h. */
#pragma once

#include <mpi.h>

void library_wait(int count, MPI_Request *requests);
void library_send(double value, int dest, int tag);
double library_receive(int source, int tag);

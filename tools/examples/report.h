/* What the product examples share: their input, their error check and their output. */
#pragma once

#include <adjx.h>

/* Prints the message and ends the job if `status` is a failure. */
void check(adjx_status_t status);

/* The vector's component on a rank: 2, 3, 0, 5, 6, ... */
double component(int rank);

/* Collective. Prints each gradient beside the closed form, and returns 0 if all agree. */
int report(const char *title, adjx_comm_t comm, double product, double gradient);

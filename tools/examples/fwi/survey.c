/* The earth, and where it is shot and heard: from the surface and from two wells. */
#include "fwi.h"

#include <math.h>

static double background(int row)
{
    return 2.2 + 0.8 * row / ROWS;
}

static bool is_in_ellipse(cell_t cell, double row, double column, double height, double width)
{
    return hypot((cell.row - row) / height, (cell.column - column) / width) < 1;
}

/* Folded layers that a fault has shifted, a fast lens, and a slow pocket of gas. */
static double anomaly(cell_t cell)
{
    const double slip = cell.column + 0.5 * cell.row > 150 ? 9 : 0;
    const double depth = cell.row - slip + 7 * sin(cell.column / 22.0);
    if (is_in_ellipse(cell, 78, 76, 13, 24))
        return 0.36;
    if (is_in_ellipse(cell, 42, 128, 7, 14))
        return -0.34;
    if (depth < 30)
        return 0;
    return (int)((depth - 30) / 13) % 2 == 0 ? 0.13 : -0.13;
}

void true_speeds(double *speeds)
{
    for (int i = 0; i < CELLS; i++)
        speeds[i] = background(i / COLUMNS) + anomaly((cell_t){i / COLUMNS, i % COLUMNS});
}

void starting_speeds(double *speeds)
{
    for (int i = 0; i < CELLS; i++)
        speeds[i] = background(i / COLUMNS);
}

/* From 0 to 1: up the left well, along the surface, and down the right one. */
static cell_t along_survey(double share)
{
    const int well = ROWS - 2 * SPONGE - 1;
    const int surface = COLUMNS - 2 * SPONGE - 1;
    const int distance = (int)lround(share * (2 * well + surface));
    if (distance < well)
        return (cell_t){SPONGE + well - distance, SPONGE};
    if (distance < well + surface)
        return (cell_t){SPONGE, SPONGE + distance - well};
    return (cell_t){SPONGE + distance - well - surface, SPONGE + surface};
}

cell_t source_cell(int shot, int shots)
{
    return along_survey((shot + 0.25) / (shots - 0.5));
}

cell_t receiver_cell(int receiver)
{
    return along_survey(receiver / (RECEIVERS - 1.0));
}

/* A Ricker wavelet, whose main wave is about 20 cells long. */
double wavelet(int step)
{
    const double period = 64;
    const double phase = M_PI * (step / period - 1.2);
    return (1 - 2 * phase * phase) * exp(-phase * phase);
}

double damping(cell_t cell)
{
    const double inside =
        fmin(fmin(cell.row, ROWS - 1 - cell.row), fmin(cell.column, COLUMNS - 1 - cell.column));
    const double depth = fmax(SPONGE - inside, 0) / SPONGE;
    return 0.12 * depth * depth;
}

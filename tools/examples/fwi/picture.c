/* Three models side by side, without their sponges, on one scale from dark to bright. */
#include "fwi.h"

#include <math.h>
#include <png.h>
#include <string.h>

enum {
    ZOOM = 2,
    GAP = 12,
    HEIGHT = ZOOM * (ROWS - 2 * SPONGE),
    PANEL = ZOOM * (COLUMNS - 2 * SPONGE),
    WIDTH = 3 * PANEL + 2 * GAP
};

#define SLOWEST 2.0
#define FASTEST 3.2

static void paint(double speed, png_byte pixel[3])
{
    static const double stops[][3] = {
        {20, 20, 70}, {40, 100, 160}, {70, 175, 150}, {230, 215, 100}, {255, 250, 235}};
    const double place = 4 * fmin(fmax((speed - SLOWEST) / (FASTEST - SLOWEST), 0), 0.9999);
    const int below = (int)place;
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] =
            (png_byte)(stops[below][channel] +
                       (place - below) * (stops[below + 1][channel] - stops[below][channel]));
}

bool write_picture(const char *path, const double *const models[3])
{
    static png_byte pixels[HEIGHT][WIDTH][3];
    memset(pixels, UINT8_MAX, sizeof pixels);
    for (int model = 0; model < 3; model++)
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < PANEL; x++)
                paint(models[model][(SPONGE + y / ZOOM) * COLUMNS + SPONGE + x / ZOOM],
                      pixels[y][model * (PANEL + GAP) + x]);
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGB};
    return png_image_write_to_file(&image, path, 0, pixels, 0, NULL) != 0;
}

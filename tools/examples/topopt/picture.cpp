#include "picture.hpp"

#include <png.h>

#include <algorithm>

namespace
{

constexpr size_t picture_width = 640;

Field gather(const Strip &strip, const Field &field)
{
    std::vector<int> counts;
    std::vector<int> starts;
    for (int rank = 0; rank < strip.ranks; rank++) {
        starts.push_back(static_cast<int>(strip.first_of(rank) * strip.rows));
        counts.push_back(static_cast<int>(strip.first_of(rank + 1) * strip.rows) - starts.back());
    }
    Field whole(strip.all_columns * strip.rows);
    MPI_Gatherv(&field[strip.rows], static_cast<int>(strip.columns * strip.rows), MPI_DOUBLE,
                whole.data(), counts.data(), starts.data(), MPI_DOUBLE, 0, strip.comm);
    return whole;
}

} // namespace

bool write_picture(const Strip &strip, const Field &density, const char *path)
{
    const Field whole = gather(strip, density);
    if (strip.rank != 0)
        return true;
    const size_t zoom = std::max<size_t>(picture_width / strip.all_columns, 1);
    std::vector<png_byte> pixels;
    for (size_t y = zoom * strip.rows; y-- > 0;)
        for (size_t x = 0; x < zoom * strip.all_columns; x++)
            pixels.push_back(
                static_cast<png_byte>(255 * (1 - whole[x / zoom * strip.rows + y / zoom])));
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = static_cast<png_uint_32>(zoom * strip.all_columns);
    image.height = static_cast<png_uint_32>(zoom * strip.rows);
    image.format = PNG_FORMAT_GRAY;
    return png_image_write_to_file(&image, path, 0, pixels.data(), 0, nullptr) != 0;
}

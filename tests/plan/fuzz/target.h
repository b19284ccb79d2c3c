#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the input as a text, or as an image whose checksum it first mends. Aborts on a fault, and
 * returns whether the input ran for every rank. */
bool try_input(const uint8_t *data, size_t bytes, bool is_image);

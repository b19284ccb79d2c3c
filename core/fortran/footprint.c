#include "core/fortran/footprint.h"

#include "core/collective/collective.h"

_Static_assert(ADJX_ELEMENT_END <= 16, "a footprint has one bit for each element");

#define BIT(element) (1U << ADJX_ELEMENT_##element)

enum {
    DOUBLES = BIT(F64) | BIT(COMPLEX_F64),
    FLOATS = BIT(F32) | BIT(COMPLEX_F32)
};

static bool holds_reals(const adjx_fortran_array_t *array)
{
    return array->type == ADJX_FORTRAN_REAL || array->type == ADJX_FORTRAN_COMPLEX;
}

/* ---- From a call ---- */

static void include_bytes(adjx_footprint_t *footprint, ptrdiff_t begin, ptrdiff_t end)
{
    const bool is_first = adjx_footprint_is_empty(footprint);
    footprint->begin = is_first || begin < footprint->begin ? begin : footprint->begin;
    footprint->end = is_first || end > footprint->end ? end : footprint->end;
}

static void include_elements(adjx_footprint_t *footprint, const adjx_layout_t *layout)
{
    const bool is_mixed = layout->element == ADJX_ELEMENT_MIXED;
    for (size_t run = 0; run < (is_mixed ? layout->run_count : 1); run++) {
        const uint16_t bit = (uint16_t)(1U << layout->runs[run].element);
        footprint->elements |= bit;
        if (!is_mixed || layout->runs[run].offset == 0)
            footprint->leading |= bit;
    }
}

/* `count` items, from the item with the index `first` on. */
static void include_items(adjx_footprint_t *footprint, const adjx_layout_t *layout, ptrdiff_t first,
                          size_t count, bool is_output)
{
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    adjx_layout_span(layout, count, &begin, &end);
    if (begin == end)
        return;
    include_bytes(footprint, first * layout->extent + begin, first * layout->extent + end);
    include_elements(footprint, layout);
    *(is_output ? &footprint->is_output : &footprint->is_input) = true;
}

adjx_footprint_t adjx_footprint_of_items(adjx_type_t type, size_t count, bool is_output)
{
    const adjx_layout_t *const layout = adjx_handle_find(&adjx_layouts, type);
    adjx_footprint_t footprint = {0};
    if (layout != NULL && count <= layout->max_count)
        include_items(&footprint, layout, 0, count, is_output);
    return footprint;
}

static void include_side(adjx_footprint_t *footprint, const adjx_side_t *side, bool is_output)
{
    if (side->layout == NULL)
        return;
    if (side->list == NULL || adjx_side_is_typed(side)) {
        include_items(footprint, side->layout, side->first, side->items, is_output);
        return;
    }
    for (size_t part = 0; part < side->parts; part++)
        include_items(footprint, side->layout, adjx_part_places(side->list)[part],
                      side->list->counts[part], is_output);
}

void adjx_footprints_of_collective(const adjx_descriptor_t *descriptor,
                                   const adjx_comm_object_t *comm, const adjx_mode_object_t *mode,
                                   const adjx_buffers_t *buffers, adjx_footprint_t footprints[2])
{
    adjx_collective_t collective;
    if (adjx_collective_describe(descriptor, mode, comm, buffers, &collective) == ADJX_OK) {
        /* adjx_bcast has one buffer, which the module passes as y. */
        const bool x_is_in_y =
            collective.x_is_in_y || (descriptor->kind == ADJX_KIND_BCAST && buffers->x == NULL);
        include_side(&footprints[x_is_in_y ? 1 : 0], &collective.x, false);
        if (!collective.ignores_y)
            include_side(&footprints[1], &collective.y, true);
    }
    adjx_collective_release(&collective);
}

bool adjx_footprint_can_be_active(const adjx_footprint_t *footprint)
{
    return (footprint->elements & (DOUBLES | FLOATS)) != 0;
}

bool adjx_footprint_hides_reals(const adjx_footprint_t *footprint,
                                const adjx_fortran_array_t *array)
{
    return footprint->elements == BIT(BYTE) && holds_reals(array);
}

/* ---- Against an array ---- */

/* What Fortran calls the kind: a complex(8) has two parts of 8 bytes. */
static size_t kind_of(const adjx_fortran_array_t *array)
{
    return array->element_bytes / (array->type == ADJX_FORTRAN_COMPLEX ? 2 : 1);
}

/* The elements that may describe the array, beside ADJX_BYTE. Derived types, characters and
 * integers of one byte are taken as raw storage, which holds any. */
static unsigned elements_of(const adjx_fortran_array_t *array)
{
    if (array->type > ADJX_FORTRAN_COMPLEX || array->element_bytes == 1)
        return UINT16_MAX;
    switch (kind_of(array)) {
    case 2:
        return holds_reals(array) ? 0 : BIT(I16) | BIT(U16);
    case 4:
        return holds_reals(array) ? FLOATS : BIT(I32) | BIT(U32);
    case 8:
        return holds_reals(array) ? DOUBLES : BIT(I64) | BIT(U64);
    default:
        return 0;
    }
}

adjx_footprint_t adjx_footprint_of_window(const adjx_fortran_array_t *base, size_t bytes)
{
    const unsigned elements = base != NULL && holds_reals(base) ? elements_of(base) : 0;
    return (adjx_footprint_t){.end = bytes <= ADJX_MAX_BYTES ? (ptrdiff_t)bytes : 0,
                              .elements = (uint16_t)elements,
                              .leading = (uint16_t)elements,
                              .is_input = true,
                              .is_output = true};
}

/* A scalar may be the first component of a derived type, so only one element must match it. */
static unsigned misfits(const adjx_footprint_t *footprint, const adjx_fortran_array_t *array)
{
    const unsigned needed = array->rank == 0 ? footprint->leading : footprint->elements;
    return needed & ~(elements_of(array) | BIT(BYTE));
}

uint32_t adjx_footprint_room(const adjx_footprint_t *footprint, const adjx_fortran_array_t *array)
{
    const size_t bytes = adjx_fortran_array_bytes(array);
    if (misfits(footprint, array) != 0)
        return 0;
    if (bytes == SIZE_MAX || adjx_footprint_is_empty(footprint))
        return UINT32_MAX;
    return footprint->begin < 0 ? 0
                                : (uint32_t)adjx_min(bytes / (size_t)footprint->end, UINT32_MAX);
}

static ADJX_COLD adjx_status_t fail_for_kind(adjx_element_t element,
                                             const adjx_fortran_array_t *array,
                                             const adjx_argument_t *argument)
{
    static const char *const types[] = {[ADJX_FORTRAN_INTEGER] = "integer",
                                        [ADJX_FORTRAN_LOGICAL] = "logical",
                                        [ADJX_FORTRAN_REAL] = "real",
                                        [ADJX_FORTRAN_COMPLEX] = "complex"};
    return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                     ADJX_ARGUMENT_FORMAT " is %s(%zu), and the call's type holds %s; %s",
                     ADJX_ARGUMENT_NAME(argument), types[array->type], kind_of(array),
                     adjx_element_name(element),
                     argument->is_shadow ? "give the shadow the kind of its buffer"
                                         : "use the type that matches the variable's kind");
}

adjx_status_t adjx_footprint_refuse(const adjx_footprint_t *footprint,
                                    const adjx_fortran_array_t *array, size_t width,
                                    const adjx_argument_t *argument)
{
    const unsigned wrong = misfits(footprint, array);
    if (wrong != 0)
        return fail_for_kind((adjx_element_t)__builtin_ctz(wrong), array, argument);
    const bool is_section = adjx_fortran_array_has_gaps(array);
    return ADJX_FAIL(
        ADJX_ERR_ARGUMENT,
        ADJX_ARGUMENT_FORMAT " is %s of %zu bytes, and its count%s and type reach byte %td; %s, or "
                             "pass the first element of a longer variable",
        ADJX_ARGUMENT_NAME(argument), is_section ? "a section" : "an array",
        adjx_fortran_array_bytes(array), width > 1 ? ", directions" : "",
        (footprint->begin < 0 ? footprint->begin : footprint->end) * (ptrdiff_t)width,
        is_section ? "describe the section's own elements" : "lower the count, enlarge the array");
}

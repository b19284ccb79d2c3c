/* What lets programs and releases of different ages meet: sized structs, and handles. */
#include "harness.h"

/* The sanitizers see a read past this block. */
static void *cut_to(const void *whole, size_t bytes)
{
    size_t *const part = memcpy(test_memory(bytes), whole, bytes);
    *part = bytes;
    return part;
}

TEST(message, a_smaller_descriptor_is_read_as_far_as_it_goes, 1)
{
    double x = 3;
    double y = 0;
    const adjx_descriptor_t sum = {.kind = ADJX_KIND_ALLREDUCE,
                                   .comm = comm,
                                   .op = ADJX_SUM,
                                   .x = {.type = ADJX_F64, .count = 1}};
    OK(adjx_execute(cut_to(&sum, offsetof(adjx_descriptor_t, y)), &x, NULL, &y, NULL, NULL));
    EXPECT_EQUAL(y, 3);
    FAILS(adjx_execute(cut_to(&sum, offsetof(adjx_descriptor_t, x)), &x, NULL, &y, NULL, NULL),
          ADJX_ERR_HANDLE, "the type of x");
    FAILS(adjx_execute(&sum, &x, NULL, &y, NULL, NULL), ADJX_ERR_ARGUMENT, "ADJX_DESCRIPTOR_INIT");

    struct {
        adjx_descriptor_t known;
        size_t later;
    } newer = {sum, 0};
    newer.known.size = sizeof newer;
    OK(adjx_execute(&newer.known, &x, NULL, &y, NULL, NULL));
    newer.later = 1;
    FAILS(adjx_execute(&newer.known, &x, NULL, &y, NULL, NULL), ADJX_ERR_ARGUMENT, "newer release");
}

TEST(message, a_smaller_cartesian_block_is_read_as_far_as_it_goes, 1)
{
    const adjx_cartesian_t block = {0, 1, {2}, {1}, {1}, .is_periodic = {1}};
    double u[] = {0, 1, 2, 0};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    OK(adjx_halo_cartesian(cut_to(&block, offsetof(adjx_cartesian_t, has_corners)), 1,
                           (adjx_type_t[]){ADJX_F64}, comm, &halo));
    OK(adjx_apply(halo, (void *[]){u}, NULL));
    EXPECT_VALUES(u, 2, 1, 2, 1);
    OK(adjx_binding_free(&halo));
}

/* Fortran, and languages that keep handles as integers, have no compiler to tell them apart. */
TEST(message, a_handle_of_another_kind_is_refused, 1)
{
    enum {
        EACH = 100
    };
    adjx_tape_t tapes[EACH];
    adjx_request_t requests[EACH];
    adjx_type_t types[EACH];
    for (int i = 0; i < EACH; i++) {
        OK(adjx_tape_create(&tapes[i]));
        OK(adjx_recv_init(NULL, NULL, 0, ADJX_F64, 0, 0, comm, &requests[i]));
        OK(adjx_type_contiguous(2, ADJX_F64, &types[i]));
    }
    FAILS(adjx_comm_rank((adjx_comm_t)tape, &(int){0}), ADJX_ERR_HANDLE, "of that kind");
    for (int i = 0; i < EACH; i++) {
        FAILS(adjx_tape_pause((adjx_tape_t)requests[i]), ADJX_ERR_HANDLE, "of that kind");
        FAILS(adjx_type_size((adjx_type_t)tapes[i], &(size_t){0}), ADJX_ERR_HANDLE, "of that kind");
    }
    for (int i = 0; i < EACH; i++) {
        OK(adjx_tape_free(&tapes[i]));
        OK(adjx_request_free(&requests[i]));
        OK(adjx_type_free(&types[i]));
    }
}

/* Messages between two groups: rank 0, and the others. */
#include "harness.h"

TEST(message, ranks_name_the_other_group, 3)
{
    adjx_comm_t inter = open_intercomm(1);
    int answers[4];
    OK(adjx_comm_test_inter(inter, &answers[0]));
    OK(adjx_comm_rank(inter, &answers[1]));
    OK(adjx_comm_size(inter, &answers[2]));
    OK(adjx_comm_remote_size(inter, &answers[3]));
    EXPECT(answers[0] && answers[1] == (rank == 2) && answers[2] == 1 + (rank != 0) &&
           answers[3] == 3 - answers[2]);
    OK(adjx_comm_record(inter, tape));
    for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
        double *const x = ramp(count, rank, 1);
        double *const dx = ramp(count, 0, 0);
        FAILS(adjx_send(x, dx, count, ADJX_F64, answers[3], 0, inter), ADJX_ERR_ARGUMENT,
              "dest is");
        if (rank != 0)
            OK(adjx_send(x, dx, count, ADJX_F64, 0, (int)count, inter));
        for (int i = 0; rank == 0 && i < 2; i++) {
            adjx_envelope_t envelope;
            double *const dy = ramp(count, 0, 0);
            OK(adjx_recv(x, dy, count, ADJX_F64, ADJX_ANY_SOURCE, (int)count, inter, &envelope));
            EXPECT_EQUAL(x[0], envelope.source + 1);
            memcpy(dy, ramp(count, 10 * x[0], 1), count * sizeof *dy);
        }
        OK(adjx_tape_reverse(tape));
        EXPECT_ARRAYS(dx, ramp(count, 10 * rank, rank != 0), count, 0);
        int least = 5 - rank;
        OK(adjx_tape_agree(tape, &least));
        EXPECT(least == 3);
        clear_tape();
    }
    OK(adjx_comm_free(&inter));
}

TEST(message, what_needs_one_group_is_refused, 2)
{
    adjx_comm_t inter = open_intercomm(1);
    double x[2] = {0, 0};
    adjx_win_t window = ADJX_WIN_NULL;
    adjx_binding_t halo = ADJX_BINDING_NULL;
    FAILS(adjx_scan(x, NULL, x + 1, NULL, 1, ADJX_F64, ADJX_SUM, inter), ADJX_ERR_ARGUMENT,
          "which a scan cannot use");
    FAILS(adjx_allreduce_replicated(x, NULL, x + 1, NULL, 1, ADJX_F64, ADJX_SUM, inter),
          ADJX_ERR_ARGUMENT, "a replicated form");
    FAILS(adjx_allreduce(ADJX_IN_PLACE, NULL, x, NULL, 1, ADJX_F64, ADJX_SUM, inter),
          ADJX_ERR_ARGUMENT, "ADJX_IN_PLACE");
    FAILS(adjx_win_create(x, NULL, sizeof x, 1, inter, &window), ADJX_ERR_ARGUMENT, "a window");
    FAILS(adjx_halo_unstructured(1, 0, NULL, 1, &(adjx_type_t){ADJX_F64}, inter, &halo),
          ADJX_ERR_ARGUMENT, "a halo");
    FAILS(adjx_bcast(x, NULL, 1, ADJX_F64, ADJX_ROOT, comm), ADJX_ERR_ARGUMENT, "root is -4");
    OK(adjx_comm_free(&inter));
}

// Usage: adolc_alone SCENARIO, on 2 or more ranks. What ADOL-C does to one rank alone.
#include <adjx/adolc.hpp>

#include <adolc/adolc_fatalerror.h>

#include <cstdio>
#include <string>
#include <unistd.h>

namespace
{

int rank;
int size;
adjx_comm_t comm;

#define EXPECT(condition) expect(condition, #condition)

void expect(bool holds, const char *what)
{
    if (holds)
        return;
    std::printf("rank %d expected %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

// Both tapes outgrow ADOL-C's buffers. Only the second communicates.
void files()
{
    adjx::adolc_trace trace;
    for (short tag = 2; tag >= 1; tag--) {
        double value = 0;
        trace_on(tag);
        adouble x;
        adouble a = 0;
        x <<= 1;
        for (int i = 0; i < 300000; i++)
            a += (rank + 1) * x;
        if (tag == 1)
            trace.allreduce_replicated(&a, &a, 1, ADJX_SUM, comm);
        a >>= value;
        trace_off();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (short tag = 1; tag <= 2; tag++) {
        const double point = 2;
        double slope = 0;
        EXPECT(gradient(tag, 1, &point, &slope) >= 0 && slope == 300000 * (rank + 1));
    }
}

adouble kink(const adouble &x)
{
    if (x > 0)
        return x * x;
    return -3 * x;
}

void tape_sum_of_kinks(adjx::adolc_trace &trace, double point, short tag = 1)
{
    double value = 0;
    trace.clear();
    trace_on(tag);
    adouble x;
    x <<= point;
    adouble sum = kink(x);
    trace.allreduce_replicated(&sum, &sum, 1, ADJX_SUM, comm);
    sum >>= value;
    trace_off();
}

void branch()
{
    adjx::adolc_trace trace;
    double point = rank == 1 ? -1 : 2;
    double slope = 0;
    double one = 1;
    tape_sum_of_kinks(trace, 1);
    EXPECT(gradient(1, 1, &point, &slope) < 0);
    EXPECT(jac_vec(1, 1, 1, &point, &one, &slope) < 0);
    EXPECT(zos_forward(1, 1, 1, 1, &point, &slope) < 0 && fos_reverse(1, 1, 1, &one, &slope) < 0);
    EXPECT(gradient(1, 1, &one, &slope) >= 0 && slope == 2);
    tape_sum_of_kinks(trace, point);
    EXPECT(gradient(1, 1, &point, &slope) >= 0 && slope == (rank == 1 ? -3 : 4));
}

// A value passes down a line of ranks that leaves out the last. The branch flips at the line's end,
// after all communication, so no message could tell the ranks before it.
void branch_downstream()
{
    const int end = size - 2;
    adjx::adolc_trace trace;
    for (const double taped : {1.0, -1.0}) {
        double value = 0;
        double slope = 0;
        const double point = -1;
        trace.clear();
        trace_on(1);
        adouble x;
        adouble received = 0;
        x <<= taped;
        trace.recv(&received, 1, rank == 0 || rank > end ? ADJX_PROC_NULL : rank - 1, 0, comm);
        adouble sum = x + received;
        trace.send(&sum, 1, rank < end ? rank + 1 : ADJX_PROC_NULL, 0, comm);
        adouble objective = rank == end ? kink(sum) : 0 * sum;
        objective >>= value;
        trace_off();
        const int result = gradient(1, 1, &point, &slope);
        EXPECT((result < 0) == (taped != point && rank <= end));
        EXPECT(result < 0 || slope == (rank <= end ? -3 : 0));
    }
}

void failed_driver()
{
    adjx::adolc_trace trace;
    double points[2] = {2, 2};
    double slopes[2] = {0, 0};
    double one = 1;
    for (const bool in_reverse : {false, true}) {
        bool has_heard = false;
        const int wrong = rank == 1 ? 2 : 1;
        const short tag = in_reverse ? 3 : 2; // ADOL-C cannot reuse a tag on which it has thrown
        tape_sum_of_kinks(trace, 1, tag);
        try {
            zos_forward(tag, 1, in_reverse ? 1 : wrong, 1, points, slopes);
            fos_reverse(tag, 1, wrong, &one, slopes);
        } catch (const adjx::error &error) {
            has_heard = rank != 1 && error.status() == ADJX_ERR_PEER;
        } catch (const FatalError &) {
            has_heard = rank == 1;
        }
        EXPECT(has_heard);
    }
    tape_sum_of_kinks(trace, 1);
    EXPECT(gradient(1, 1, points, slopes) >= 0 && slopes[0] == 4);
}

// The sum of all the ranks' inputs.
void tape_total(adjx::adolc_trace &trace, size_t inputs)
{
    double value = 0;
    trace.clear();
    trace_on(1);
    std::vector<adouble> x(inputs);
    adouble sum = 0;
    for (adouble &each : x) {
        each <<= 1;
        sum += each;
    }
    trace.allreduce_replicated(&sum, &sum, 1, ADJX_SUM, comm);
    sum >>= value;
    trace_off();
}

// For one output, ADOL-C's jacobian sweeps forwards with one input, and in reverse with more.
void jacobians()
{
    adjx::adolc_trace trace;
    const double point[3] = {1, 1, 1};
    double row[3] = {0, 0, 0};
    double *rows = row;
    bool is_refused = false;
    tape_total(trace, rank == 0 ? 1 : 3);
    try {
        jacobian(1, 1, rank == 0 ? 1 : 3, point, &rows);
    } catch (const adjx::error &error) {
        is_refused = error.status() == ADJX_ERR_MISMATCH;
    }
    EXPECT(is_refused);
    tape_total(trace, rank == 0 ? 2 : 3);
    EXPECT(jacobian(1, 1, rank == 0 ? 2 : 3, point, &rows) >= 0 && row[0] == 1 && row[1] == 1);
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    adjx::detail::check(adjx_init(nullptr));
    adjx::detail::check(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    disableBranchSwitchWarnings();
    const std::string scenario = argv[1];
    if (scenario == "failed_driver" && rank == 1)
        dup2(STDOUT_FILENO, STDERR_FILENO); // ADOL-C prints the error that it throws
    std::map<std::string, void (*)()>{{"files", files},
                                      {"branch", branch},
                                      {"branch_downstream", branch_downstream},
                                      {"failed_driver", failed_driver},
                                      {"jacobians", jacobians}}
        .at(scenario)();
    return MPI_Finalize();
}

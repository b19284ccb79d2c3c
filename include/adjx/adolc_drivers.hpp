// The inside of adjx/adolc.hpp. ADOL-C takes each process to be alone, so these definitions stand
// in front of its taping calls and of the sweeps that all of its drivers are built on. They give
// each rank its own tape files, and make an evaluation that fails on one rank fail on all.
#ifndef ADJX_ADOLC_DRIVERS_HPP
#define ADJX_ADOLC_DRIVERS_HPP

#include "adolc_recorder.hpp"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <exception>
#include <set>
#include <string>

// ADOL-C exports this without declaring it. The last of the four names the file of Taylor values.
extern "C" char *tapeBaseNames[4]; // NOLINT(readability-identifier-naming)

namespace adjx
{
namespace detail
{

// Several libraries of a program may hold these definitions, so the next one may not be ADOL-C's.
template <class Function> Function *real_function(const char *symbol)
{
    Dl_info library{};
    void *found = nullptr;
    if (dladdr(dlsym(RTLD_DEFAULT, "tapestats"), &library) != 0)
        found = dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), symbol);
    if (found == nullptr)
        throw error(ADJX_ERR_UNSUPPORTED,
                    "adjx/adolc.hpp: ADOL-C's shared library is not loaded; link that");
    return reinterpret_cast<Function *>(found);
}

inline int rank_in_job()
{
    int is_started = 0;
    int is_ended = 0;
    int rank = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_ended);
    const char *const from_launcher = std::getenv("PMIX_RANK");
    if (is_started != 0 && is_ended == 0)
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    else if (from_launcher != nullptr)
        rank = static_cast<int>(std::strtol(from_launcher, nullptr, 10));
    return rank;
}

// ADOL-C names a tape's files when it first meets the tag. Rank 0, and tapes that are only read,
// keep the usual names. The Taylor file is named later and never outlives the run, so its name
// stays set.
template <class Start> int start_taping(short tag, Start start)
{
    static const std::string infix = "rank" + std::to_string(rank_in_job()) + "_";
    const bool renames = infix != "rank0_";
    std::string names[3];
    char *usual[3] = {tapeBaseNames[0], tapeBaseNames[1], tapeBaseNames[2]};
    for (size_t i = 0; i < 3 && renames; i++) {
        names[i] = usual[i] + infix;
        tapeBaseNames[i] = &names[i].front();
    }
    if (renames && std::strstr(tapeBaseNames[3], infix.c_str()) == nullptr)
        std::free(std::exchange(tapeBaseNames[3], strdup((tapeBaseNames[3] + infix).c_str())));
    const auto restore = [](char **from) { std::copy_n(from, 3, tapeBaseNames); };
    const std::unique_ptr<char *, decltype(restore)> restorer(usual, restore);

    const int result = start();
    tapes::get().known.erase(tag);
    tapes::get().being_taped.push_back(tag);
    return result;
}

// The least `value` of all the ranks that the tape connects.
inline int least_of_ranks(const tapes::tape &tape, int value)
{
    std::set<int> recorders;
    for (const step &each : tape.steps)
        recorders.insert(each.recorder);
    for (const int id : recorders)
        value = recorder::agree(id, value);
    return value;
}

inline void compare_sweeps(const tapes::tape &tape, bool is_reverse, int width)
{
    const int sweep = is_reverse ? -width : width;
    const int least = least_of_ranks(tape, sweep);
    if (least != -least_of_ranks(tape, -sweep))
        throw error(ADJX_ERR_MISMATCH,
                    "adjx/adolc.hpp: jacobian has chosen different sweeps on different ranks, "
                    "because their numbers of inputs or outputs differ; call fov_forward or "
                    "fov_reverse with the same number of directions on all");
}

// Runs one of ADOL-C's sweeps. If that stops early here, this rank still takes part in the rest of
// the communication. Then the ranks agree on the outcome.
template <class Sweep> int evaluate(short tag, bool is_reverse, int width, Sweep sweep)
{
    const int has_thrown = INT_MIN;
    tapes &all = tapes::get();
    const auto found = all.known.find(tag);
    if (found == all.known.end())
        return sweep();
    tapes::tape &tape = found->second;
    if (is_reverse && tape.has_failed_forwards)
        return -1;
    if (all.compares_sweeps)
        compare_sweeps(tape, is_reverse, width);

    size_t begun = 0;
    size_t *const outer = std::exchange(all.steps_begun, &begun);
    std::exception_ptr thrown;
    int result = has_thrown;
    try {
        result = sweep();
    } catch (...) {
        thrown = std::current_exception();
    }
    const size_t count = tape.steps.size();
    for (size_t i = begun; i < count; i++) {
        try {
            recorder::stand_in(tape.steps[is_reverse ? count - 1 - i : i], is_reverse,
                               static_cast<size_t>(std::max(width, 0)));
        } catch (const error &) { // the first failure is the one to report
        }
    }
    all.steps_begun = outer;

    const int worst = least_of_ranks(tape, result);
    tape.has_failed_forwards = !is_reverse && worst < 0;
    if (thrown)
        std::rethrow_exception(thrown);
    if (worst == has_thrown)
        throw error(ADJX_ERR_PEER,
                    "adjx/adolc.hpp: the driver failed on another rank; read that rank's message");
    return worst < 0 ? worst : result;
}

} // namespace detail
} // namespace adjx

// NOLINTBEGIN(readability-*-declaration*)

// Each is kept and exported even if unused, because ADOL-C's own drivers call them.
#define ADJX_ADOLC_INSTEAD __attribute__((used, visibility("default"))) inline

#define ADJX_ADOLC_SWEEP(name, parameters, arguments, is_reverse, width)                       \
    extern "C" ADJX_ADOLC_INSTEAD int name parameters                                          \
    {                                                                                          \
        static auto *const real = adjx::detail::real_function<int parameters>(#name);          \
        return adjx::detail::evaluate(tag, is_reverse, width, [&] { return real arguments; }); \
    }

// clang-format off
ADJX_ADOLC_SWEEP(zos_forward, (short tag, int m, int n, int keep, const double *x, double *y),
                 (tag, m, n, keep, x, y), false, 0)
ADJX_ADOLC_SWEEP(zos_forward_nk, (short tag, int m, int n, const double *x, double *y),
                 (tag, m, n, x, y), false, 0)
ADJX_ADOLC_SWEEP(fos_forward,
                 (short tag, int m, int n, int keep, const double *x, double *dx, double *y, double *dy),
                 (tag, m, n, keep, x, dx, y, dy), false, 1)
ADJX_ADOLC_SWEEP(fos_forward_nk,
                 (short tag, int m, int n, const double *x, double *dx, double *y, double *dy),
                 (tag, m, n, x, dx, y, dy), false, 1)
ADJX_ADOLC_SWEEP(fov_forward,
                 (short tag, int m, int n, int p, const double *x, double **dx, double *y, double **dy),
                 (tag, m, n, p, x, dx, y, dy), false, p)
ADJX_ADOLC_SWEEP(fov_offset_forward,
                 (short tag, int m, int n, int p, int offset, const double *x, double **dx, double *y, double **dy),
                 (tag, m, n, p, offset, x, dx, y, dy), false, p)
ADJX_ADOLC_SWEEP(fos_reverse, (short tag, int m, int n, double *dy, double *dx),
                 (tag, m, n, dy, dx), true, 1)
ADJX_ADOLC_SWEEP(fov_reverse, (short tag, int m, int n, int q, double **dy, double **dx),
                 (tag, m, n, q, dy, dx), true, q)
// clang-format on

extern "C" ADJX_ADOLC_INSTEAD int jacobian(short tag, int m, int n, const double *x,
                                           double **result)
{
    static auto *const real =
        adjx::detail::real_function<int(short, int, int, const double *, double **)>("jacobian");
    const auto reset = [](bool *flag) { *flag = false; };
    const std::unique_ptr<bool, decltype(reset)> compares(
        &adjx::detail::tapes::get().compares_sweeps, reset);
    *compares = true;
    return real(tag, m, n, x, result);
}

ADJX_ADOLC_INSTEAD int trace_on(short tnum, int keepTaylors)
{
    static auto *const real = adjx::detail::real_function<int(short, int)>("_Z8trace_onsi");
    return adjx::detail::start_taping(tnum, [&] { return real(tnum, keepTaylors); });
}

ADJX_ADOLC_INSTEAD int trace_on(short tnum, int keepTaylors, uint obs, uint lbs, uint vbs, uint tbs,
                                int skipFileCleanup)
{
    static auto *const real =
        adjx::detail::real_function<int(short, int, uint, uint, uint, uint, int)>(
            "_Z8trace_onsijjjji");
    return adjx::detail::start_taping(
        tnum, [&] { return real(tnum, keepTaylors, obs, lbs, vbs, tbs, skipFileCleanup); });
}

ADJX_ADOLC_INSTEAD void trace_off(int flag)
{
    static auto *const real = adjx::detail::real_function<void(int)>("_Z9trace_offi");
    real(flag);
    if (!adjx::detail::tapes::get().being_taped.empty())
        adjx::detail::tapes::get().being_taped.pop_back();
}

#undef ADJX_ADOLC_SWEEP
#undef ADJX_ADOLC_INSTEAD

// NOLINTEND(readability-*-declaration*)

#endif

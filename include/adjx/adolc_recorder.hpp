// The inside of adjx/adolc.hpp. An operation is two external functions on ADOL-C's tape: its post
// has the inputs, and its completion the outputs. Each stands for one entry of an adjx tape, whose
// shadows come late, because ADOL-C has none until it sweeps.
#ifndef ADJX_ADOLC_RECORDER_HPP
#define ADJX_ADOLC_RECORDER_HPP

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#include <adjx.h>

#include <adolc/adolc.h>

#ifdef ADOLC_TRACK_ACTIVITY
#error "With activity tracking, ADOL-C takes received values for constants. Configure it without."
#endif

#include <algorithm>
#include <climits>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

namespace adjx
{

class error : public std::runtime_error
{
public:
    error(adjx_status_t status, const char *message) : std::runtime_error(message), code(status)
    {
    }
    adjx_status_t status() const
    {
        return code;
    }

private:
    adjx_status_t code;
};

namespace detail
{

inline void check(adjx_status_t status)
{
    if (status != ADJX_OK)
        throw error(status, adjx_error_message());
}

// What adjx reads and writes between a post and its completion.
struct buffers {
    std::vector<double> x, dx, y, dy;
};

struct operation {
    adjx_kind_t kind;
    size_t inputs;
    size_t capacity; // of y
    size_t outputs;  // those of them that arrived
    adjx_entry_t post;
    adjx_entry_t completion;
    std::shared_ptr<buffers> open;
};

struct request {
    adjx_request_t handle = ADJX_REQUEST_NULL;
    std::vector<adouble *> outputs;
    std::shared_ptr<buffers> data;
    adjx_kind_t kind = ADJX_KIND_SEND;
    int number = -1; // of the operation, if it is on the tape
};

// One external function on an ADOL-C tape.
struct step {
    int recorder;
    int operation;
    int is_completion;
};

// What adjx/adolc_drivers.hpp knows of ADOL-C's tapes. It outlives static traces.
struct tapes {
    struct tape {
        std::vector<step> steps;
        bool has_failed_forwards = false;
    };
    // NOLINTBEGIN(misc-non-private-*)
    std::map<short, tape> known; // those that communicate, by tag
    std::vector<short> being_taped;
    size_t *steps_begun = nullptr; // in the innermost evaluation
    // NOLINTEND(misc-non-private-*)

    static tapes &get()
    {
        static auto *const only = new tapes;
        return *only;
    }

    static void warn_of_bypass()
    {
        static const int printed = std::fputs(
            "adjx/adolc.hpp: ADOL-C's calls go round this header, so ranks may share tape files or "
            "wait for a failed replay; "
            "include it in the executable, and use an ADOL-C that was linked without -Bsymbolic\n",
            stderr);
        (void)printed;
    }

    void note_taped(step taped)
    {
        if (being_taped.empty())
            warn_of_bypass();
        else
            known[being_taped.back()].steps.push_back(taped);
    }

    void note_begun() const
    {
        if (steps_begun == nullptr)
            warn_of_bypass();
        else
            ++*steps_begun;
    }
};

class recorder
{
public:
    recorder()
    {
        clear();
    }
    recorder(const recorder &) = delete;
    recorder &operator=(const recorder &) = delete;

    ~recorder()
    {
        abandon();
        (void)adjx_tape_free(&tape); // fails harmlessly after adjx_finalize
    }

    // A new id, so that an ADOL-C tape from before finds nothing.
    void clear()
    {
        static int last_id = 0;
        abandon();
        if (tape != ADJX_TAPE_NULL)
            check(adjx_tape_free(&tape));
        check(adjx_tape_create(&tape));
        id = ++last_id;
        all()[id] = this;
    }

    request post(const adjx_descriptor_t &descriptor, const std::vector<const adouble *> &inputs,
                 std::vector<adouble *> outputs)
    {
        request open{ADJX_REQUEST_NULL, std::move(outputs), std::make_shared<buffers>(),
                     descriptor.kind, -1};
        for (const adouble *input : inputs)
            open.data->x.push_back(input->getValue());
        open.data->y.resize(open.outputs.size());
        adjx_mode_t mode = ADJX_MODE_INIT;
        mode.tape = isTaping() ? tape : ADJX_TAPE_NULL;
        adjx_entry_t entry = 0;
        const auto pointers = point_at(descriptor.kind, open.data->x, open.data->y);
        check(adjx_post_with_mode(&descriptor, &mode, pointers.first, ADJX_SHADOW_LATE,
                                  pointers.second, ADJX_SHADOW_LATE, &open.handle, &entry));
        in_flight[open.handle] = open.data;
        if (!isTaping())
            return open;
        open.number = static_cast<int>(operations.size());
        operations.push_back(
            {descriptor.kind, inputs.size(), open.outputs.size(), 0, entry, 0, open.data});
        put_on_tape(open.number, POST, inputs, {});
        return open;
    }

    adjx_envelope_t wait(request &open)
    {
        adjx_envelope_t envelope{};
        if (open.data != nullptr && (open.number >= 0) != static_cast<bool>(isTaping()))
            throw error(
                ADJX_ERR_STATE,
                "adjx/adolc.hpp: a request crosses trace_on or trace_off; wait for it first");
        const adjx_entry_t entry = mark();
        const auto held = in_flight.find(open.handle);
        const adjx_status_t status = adjx_wait(&open.handle, &envelope);
        if (held != in_flight.end() && open.handle == ADJX_REQUEST_NULL)
            in_flight.erase(held);
        check(status);
        request ended;
        std::swap(ended, open);
        if (ended.kind == ADJX_KIND_RECV)
            ended.outputs.resize(envelope.count);
        if (ended.number < 0) {
            for (size_t i = 0; i < ended.outputs.size(); i++)
                *ended.outputs[i] = ended.data->y[i];
            return envelope;
        }
        operation &done = operations.at(static_cast<size_t>(ended.number));
        done.completion = entry;
        done.outputs = ended.outputs.size();
        put_on_tape(ended.number, COMPLETION, {}, ended.outputs);
        done.open.reset();
        return envelope;
    }

    // Does a step that ADOL-C has left out, on zeros, so that no other rank waits for it.
    static void stand_in(step left_out, bool is_reverse, size_t width)
    {
        int integers[INTEGERS] = {left_out.recorder, left_out.operation, left_out.is_completion};
        const operation &run = operation_of(integers);
        std::vector<double> x(std::max<size_t>(run.inputs, 1));
        std::vector<double> y(std::max<size_t>(run.capacity, 1));
        std::vector<double> directions(std::max<size_t>(width, 1));
        const auto same = [&directions](size_t) { return directions.data(); };
        if (is_reverse)
            reverse(integers, width, same, same);
        else
            forward(integers, width, x.data(), same, y.data(), same);
    }

    // The least of the outcomes of the ranks that a recorder connects, unless that is gone.
    static int agree(int recorder_id, int outcome)
    {
        const auto found = all().find(recorder_id);
        if (found != all().end())
            check(adjx_tape_agree(found->second->tape, &outcome));
        return outcome;
    }

private:
    // The integers that ADOL-C stores with each call.
    enum {
        RECORDER,
        OPERATION,
        HALF,
        INTEGERS
    };
    enum {
        POST,
        COMPLETION
    };

    int id = 0;
    adjx_tape_t tape = ADJX_TAPE_NULL;
    std::vector<operation> operations;
    std::map<adjx_request_t, std::shared_ptr<buffers>> in_flight;

    // After an exception, requests may be left open. Receives are withdrawn, and the buffers of the
    // rest are kept for good.
    void abandon() noexcept
    {
        for (const auto &open : in_flight) {
            adjx_request_t handle = open.first;
            if (adjx_cancel(&handle) != ADJX_OK || adjx_wait(&handle, nullptr) != ADJX_OK)
                keep_for_good(open.second);
        }
        for (const operation &run : operations)
            keep_for_good(run.open);
        in_flight.clear();
        operations.clear();
        all().erase(id);
    }

    static void keep_for_good(const std::shared_ptr<buffers> &data) noexcept
    {
        static auto *const kept = new (std::nothrow) std::vector<std::shared_ptr<buffers>>;
        if (data != nullptr)
            kept->push_back(data);
    }

    static std::map<int, recorder *> &all()
    {
        static auto *const recorders = new std::map<int, recorder *>; // outlives static traces
        return *recorders;
    }

    adjx_entry_t mark() const
    {
        adjx_entry_t entry = 0;
        check(adjx_tape_mark(tape, &entry));
        return entry;
    }

    // A broadcast takes its one buffer twice.
    static std::pair<double *, double *> point_at(adjx_kind_t kind, std::vector<double> &x,
                                                  std::vector<double> &y)
    {
        double *const only = x.empty() ? y.data() : x.data();
        return kind == ADJX_KIND_BCAST ? std::make_pair(only, only)
                                       : std::make_pair(x.data(), y.data());
    }

    // ADOL-C wants arguments side by side in its store, and at least one of each kind.
    void put_on_tape(int number, int half, const std::vector<const adouble *> &inputs,
                     const std::vector<adouble *> &outputs) const
    {
        const size_t n = std::max<size_t>(inputs.size(), 1);
        const size_t m = std::max<size_t>(outputs.size(), 1);
        ensureContiguousLocations(n + m);
        std::vector<adouble> arguments(n + m);
        for (size_t i = 0; i < n + m; i++) {
            if (i < inputs.size())
                arguments[i] = *inputs[i];
            else
                arguments[i] = 0;
        }
        int integers[INTEGERS] = {id, number, half};
        tapes::get().note_taped({id, number, half});
        make_room(std::max(n, m));
        call_ext_fct(function(), INTEGERS, integers, static_cast<int>(n), arguments.data(),
                     static_cast<int>(m), &arguments[n]);
        for (size_t i = 0; i < outputs.size(); i++)
            *outputs[i] = arguments[n + i];
    }

    static recorder &owner(const int *integers)
    {
        const auto found = all().find(integers[RECORDER]);
        if (found == all().end())
            throw error(ADJX_ERR_HANDLE, "adjx/adolc.hpp: this tape's adolc_trace was cleared or "
                                         "destroyed; record it again");
        return *found->second;
    }

    static operation &operation_of(const int *integers)
    {
        return owner(integers).operations.at(static_cast<size_t>(integers[OPERATION]));
    }

    // While taping, the operation has already run.
    static int deliver(int /*count*/, int *integers, int /*n*/, double * /*x*/, int /*m*/,
                       double *y)
    {
        const operation &run = operation_of(integers);
        y[0] = 0;
        std::copy_n(run.open->y.begin(), integers[HALF] == COMPLETION ? run.outputs : 0, y);
        return 0;
    }

    // dx(i) and dy(i) point at an argument's `width` directions.
    template <class Inputs, class Outputs>
    static int forward(int *integers, size_t width, const double *x, Inputs dx, double *y,
                       Outputs dy)
    {
        tapes::get().note_begun();
        operation &run = operation_of(integers);
        adjx_tape_t tape = owner(integers).tape;
        y[0] = 0;
        if (width != 0)
            std::fill_n(dy(0), width, 0.0);
        if (integers[HALF] == POST) {
            auto data =
                std::make_shared<buffers>(buffers{{x, x + run.inputs},
                                                  {},
                                                  std::vector<double>(run.capacity),
                                                  std::vector<double>(run.capacity * width)});
            for (size_t i = 0; i < run.inputs && width != 0; i++)
                data->dx.insert(data->dx.end(), dx(i), dx(i) + width);
            const auto values = point_at(run.kind, data->x, data->y);
            const auto tangents = point_at(run.kind, data->dx, data->dy);
            check(adjx_tape_execute_entry(tape, run.post, values.first, tangents.first,
                                          values.second, tangents.second, width));
            run.open = data;
            return 0;
        }
        check(adjx_tape_execute_entry(tape, run.completion, nullptr, nullptr, nullptr, nullptr,
                                      width));
        std::copy_n(run.open->y.begin(), run.outputs, y);
        for (size_t i = 0; i < run.outputs && width != 0; i++)
            std::copy_n(&run.open->dy[i * width], width, dy(i));
        run.open.reset();
        return 0;
    }

    template <class Inputs, class Outputs>
    static int reverse(int *integers, size_t width, Inputs dx, Outputs dy)
    {
        tapes::get().note_begun();
        const operation &run = operation_of(integers);
        adjx_tape_t tape = owner(integers).tape;
        const bool is_post = integers[HALF] == POST;
        std::vector<double> adjoints(std::max<size_t>(is_post ? run.inputs : run.capacity, 1) *
                                     width);
        for (size_t i = 0; i < run.outputs && !is_post; i++) {
            std::copy_n(dy(i), width, &adjoints[i * width]);
            std::fill_n(dy(i), width, 0.0);
        }
        check(is_post
                  ? adjx_tape_reverse_entry(tape, run.post, adjoints.data(), nullptr, width)
                  : adjx_tape_reverse_entry(tape, run.completion, nullptr, adjoints.data(), width));
        for (size_t i = 0; i < run.inputs * width && is_post; i++)
            dx(i / width)[i % width] += adjoints[i];
        if (is_post && run.post == 0)
            check(adjx_flush(tape));
        return 0;
    }

    // Scalar modes have one array, and vector modes a row for each argument, in both sweeps.
    static auto flat(double *array)
    {
        return [array](size_t i) { return array + i; };
    }

    static auto rows(double **array)
    {
        return [array](size_t i) { return array[i]; };
    }

    // ADOL-C 2.7.2 sizes these arrays for the latest call and not the largest, and overruns them.
    static void make_room(size_t count)
    {
        static std::vector<double> numbers;
        static std::vector<double *> pointers;
        if (4 * count <= pointers.size())
            return;
        numbers.resize(6 * count);
        pointers.resize(4 * count);
        ext_diff_fct &external = *function();
        double *next = numbers.data();
        for (double **array : {&external.dp_x, &external.dp_y, &external.dp_X, &external.dp_Y,
                               &external.dp_U, &external.dp_Z})
            *array = std::exchange(next, next + count);
        double **next_row = pointers.data();
        for (double ***array : {&external.dpp_X, &external.dpp_Y, &external.dpp_U, &external.dpp_Z})
            *array = std::exchange(next_row, next_row + count);
    }

    static ext_diff_fct *function()
    {
        static ext_diff_fct *const registered = [] {
            ext_diff_fct *const external = reg_ext_fct(deliver);
            external->user_allocated_mem = 1;
            external->nestedAdolc = 0;
            external->dp_x_changes = 0;
            external->zos_forward_iArr = [](int, int *integers, int, double *x, int, double *y) {
                return forward(
                    integers, 0, x, [](size_t) -> double * { return nullptr; }, y,
                    [](size_t) -> double * { return nullptr; });
            };
            external->fos_forward_iArr = [](int, int *integers, int, double *x, double *dx, int,
                                            double *y, double *dy) {
                return forward(integers, 1, x, flat(dx), y, flat(dy));
            };
            external->fov_forward_iArr = [](int, int *integers, int, double *x, int width,
                                            double **dx, int, double *y, double **dy) {
                return forward(integers, static_cast<size_t>(width), x, rows(dx), y, rows(dy));
            };
            external->fos_reverse_iArr = [](int, int *integers, int, double *dy, int, double *dx,
                                            double *, double *) {
                return reverse(integers, 1, flat(dx), flat(dy));
            };
            external->fov_reverse_iArr = [](int, int *integers, int, int width, double **dy, int,
                                            double **dx, double *, double *) {
                return reverse(integers, static_cast<size_t>(width), rows(dx), rows(dy));
            };
            return external;
        }();
        return registered;
    }
};

} // namespace detail
} // namespace adjx

#endif

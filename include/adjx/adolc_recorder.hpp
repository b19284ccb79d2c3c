// The inside of adjx/adolc.hpp. An operation is two external functions on ADOL-C's tape: its post
// has the inputs, and its completion the outputs. Each stands for one entry of a late_tape.
#ifndef ADJX_ADOLC_RECORDER_HPP
#define ADJX_ADOLC_RECORDER_HPP

#include "late_tape.hpp"

#include <adolc/adolc.h>

#ifdef ADOLC_TRACK_ACTIVITY
#error "With activity tracking, ADOL-C takes received values for constants. Configure it without."
#endif

#include <algorithm>
#include <climits>
#include <cstdio>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace adjx
{

namespace detail
{

struct request {
    adjx_request_t handle = ADJX_REQUEST_NULL;
    std::vector<adouble *> outputs;
    std::shared_ptr<transfer> data;
    adjx_kind_t kind = ADJX_KIND_SEND;
    adjx_entry_t post = ADJX_UNDEFINED;
};

// One external function on an ADOL-C tape.
struct step {
    int recorder;
    int entry;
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
    bool compares_sweeps = false;  // inside a driver that chooses its sweeps by this rank's sizes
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
    }

    // A new id, so that an ADOL-C tape from before finds nothing.
    void clear()
    {
        static int last_id = 0;
        abandon();
        tape = std::make_unique<entries>();
        id = ++last_id;
        all()[id] = this;
    }

    request post(const adjx_descriptor_t &descriptor, const std::vector<const adouble *> &inputs,
                 std::vector<adouble *> outputs)
    {
        request open{ADJX_REQUEST_NULL, std::move(outputs), std::make_shared<transfer>(),
                     descriptor.kind, ADJX_UNDEFINED};
        double *x = open.data->x.resize(inputs.size());
        double *y = open.data->y.resize(open.outputs.size());
        for (size_t i = 0; i < inputs.size(); i++)
            x[i] = inputs[i]->getValue();
        if (descriptor.kind == ADJX_KIND_BCAST)
            x = y = inputs.empty() ? y : x;
        adjx_mode_t mode = ADJX_MODE_INIT;
        mode.tape = isTaping() ? tape->handle() : ADJX_TAPE_NULL;
        check(adjx_post_with_mode(&descriptor, &mode, x, ADJX_SHADOW_LATE, y, ADJX_SHADOW_LATE,
                                  &open.handle, &open.post));
        in_flight[open.handle] = open.data;
        if (!isTaping())
            return open;
        tape->note_post(open.post, inputs.size(), open.outputs.size());
        put_on_tape(open.post, inputs, {});
        return open;
    }

    adjx_envelope_t wait(request &open)
    {
        adjx_envelope_t envelope{};
        if (open.data != nullptr && (open.post != ADJX_UNDEFINED) != static_cast<bool>(isTaping()))
            throw error(
                ADJX_ERR_STATE,
                "adjx/adolc.hpp: a request crosses trace_on or trace_off; wait for it first");
        adjx_entry_t entry = 0;
        check(adjx_tape_mark(tape->handle(), &entry));
        const auto held = in_flight.find(open.handle);
        const adjx_status_t status = adjx_wait(&open.handle, &envelope);
        if (held != in_flight.end() && open.handle == ADJX_REQUEST_NULL)
            in_flight.erase(held);
        check(status);
        request ended;
        std::swap(ended, open);
        if (ended.kind == ADJX_KIND_RECV)
            ended.outputs.resize(envelope.count);
        if (ended.post == ADJX_UNDEFINED) {
            for (size_t i = 0; i < ended.outputs.size(); i++)
                *ended.outputs[i] = ended.data->y.data()[i];
            return envelope;
        }
        tape->note_completion(entry, ended.post, ended.outputs.size());
        arrived = ended.data->y.data();
        put_on_tape(entry, {}, ended.outputs);
        return envelope;
    }

    // Does a step that ADOL-C has left out, on zeros, so that no other rank waits for it.
    static void stand_in(step left_out, bool is_reverse, size_t width)
    {
        int integers[INTEGERS] = {left_out.recorder, left_out.entry};
        std::vector<double> values((*owner(integers).tape)[entry_of(integers)].size + 1);
        std::vector<double> directions(std::max<size_t>(width, 1));
        const auto same = [&directions](size_t) { return directions.data(); };
        if (is_reverse)
            reverse(integers, width, same, same);
        else
            forward(integers, width, values.data(), same, values.data(), same);
    }

    // The least of the outcomes of the ranks that a recorder connects, unless that is gone.
    static int agree(int recorder_id, int outcome)
    {
        const auto found = all().find(recorder_id);
        if (found != all().end())
            check(adjx_tape_agree(found->second->tape->handle(), &outcome));
        return outcome;
    }

private:
    // The integers that ADOL-C stores with each call.
    enum {
        RECORDER,
        ENTRY,
        INTEGERS
    };
    struct no_note {
    };
    using entries = late_tape<no_note>;

    int id = 0;
    std::unique_ptr<entries> tape;
    const double *arrived = nullptr; // for the completion that is being taped
    std::map<adjx_request_t, std::shared_ptr<transfer>> in_flight;

    // After an exception, requests may be left open. Receives are withdrawn, and sends end by
    // themselves. A collective cannot end without its wait, so its buffers are kept for good.
    void abandon() noexcept
    {
        for (const auto &open : in_flight) {
            adjx_request_t handle = open.first;
            if (adjx_cancel(&handle) == ADJX_OK && adjx_wait(&handle, nullptr) == ADJX_OK)
                continue;
            if (adjx_request_free(&handle) == ADJX_OK)
                unfinished_transfers::get().add(open.second);
            else
                keep_for_good(open.second);
        }
        in_flight.clear();
        all().erase(id);
    }

    static void keep_for_good(const std::shared_ptr<transfer> &data) noexcept
    {
        static auto *const kept = new (std::nothrow) std::vector<std::shared_ptr<transfer>>;
        kept->push_back(data);
    }

    static std::map<int, recorder *> &all()
    {
        static auto *const recorders = new std::map<int, recorder *>; // outlives static traces
        return *recorders;
    }

    // ADOL-C wants arguments side by side in its store, and at least one of each kind.
    void put_on_tape(adjx_entry_t entry, const std::vector<const adouble *> &inputs,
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
        int integers[INTEGERS] = {id, static_cast<int>(entry)};
        tapes::get().note_taped({id, static_cast<int>(entry)});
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

    static adjx_entry_t entry_of(const int *integers)
    {
        return static_cast<adjx_entry_t>(integers[ENTRY]);
    }

    // While taping, the operation has already run.
    static int deliver(int /*count*/, int *integers, int /*n*/, double * /*x*/, int /*m*/,
                       double *y)
    {
        const recorder &taping = owner(integers);
        const entries::entry &entry = (*taping.tape)[entry_of(integers)];
        y[0] = 0;
        std::copy_n(taping.arrived, entry.post != entry_of(integers) ? entry.size : 0, y);
        return 0;
    }

    // dx(i) and dy(i) point at an argument's `width` directions.
    template <class Inputs, class Outputs>
    static int forward(int *integers, size_t width, const double *x, Inputs dx, double *y,
                       Outputs dy)
    {
        tapes::get().note_begun();
        y[0] = 0;
        if (width != 0)
            std::fill_n(dy(0), width, 0.0);
        owner(integers).tape->replay(
            entry_of(integers), width,
            [&](const entries::entry &post, double *values, double *tangents) {
                std::copy_n(x, post.size, values);
                for (size_t i = 0; i < post.size && width != 0; i++)
                    std::copy_n(dx(i), width, tangents + i * width);
            },
            [&](const entries::entry &completion, const double *values, const double *tangents) {
                std::copy_n(values, completion.size, y);
                for (size_t i = 0; i < completion.size && width != 0; i++)
                    std::copy_n(tangents + i * width, width, dy(i));
            });
        return 0;
    }

    template <class Inputs, class Outputs>
    static int reverse(int *integers, size_t width, Inputs dx, Outputs dy)
    {
        tapes::get().note_begun();
        owner(integers).tape->reverse(
            entry_of(integers), entry_of(integers) + 1, width,
            [&](const entries::entry &completion, double *adjoints) {
                for (size_t i = 0; i < completion.size; i++) {
                    std::copy_n(dy(i), width, adjoints + i * width);
                    std::fill_n(dy(i), width, 0.0);
                }
            },
            [&](const entries::entry &post, const double *adjoints) {
                for (size_t i = 0; i < post.size * width; i++)
                    dx(i / width)[i % width] += adjoints[i];
            });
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
                return forward(integers, 0, x, flat(x), y, flat(y)); // no direction is touched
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

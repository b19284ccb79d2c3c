// What the adapters for operator-overloading tools share. Such a tool has no array of adjoints
// until it sweeps, so values travel in staging, and an adjx tape gets its shadows late.
#ifndef ADJX_LATE_TAPE_HPP
#define ADJX_LATE_TAPE_HPP

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#include "../adjx.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <stdexcept>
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

// An array that allocates nothing once warm. A long one lies in memory that peers can map.
class staging
{
public:
    staging() = default;
    staging(const staging &) = delete;
    staging &operator=(const staging &) = delete;
    ~staging()
    {
        clear();
    }

    // The contents are unspecified.
    double *resize(size_t count)
    {
        if (count > SHORT || count >= capacity || shared != nullptr)
            allocate(count);
        return data();
    }

    double *zeros(size_t count)
    {
        std::fill_n(resize(count), count, 0.0);
        return data();
    }

    double *data()
    {
        return shared != nullptr ? static_cast<double *>(shared) : own.get();
    }

    // Whether an operation whose request has gone may still read or write the array.
    bool is_in_use()
    {
        int answer = 0;
        return data() != nullptr && adjx_buffer_is_in_use(data(), &answer) == ADJX_OK &&
               answer != 0;
    }

    void clear()
    {
        if (shared != nullptr)
            (void)adjx_mem_free(shared); // fails harmlessly after adjx_finalize
        shared = nullptr;
    }

private:
    enum : size_t {
        SHORT = 1024 // adjx copies these into its packets anyway
    };
    std::unique_ptr<double[]> own;
    size_t capacity = 0; // of `own`
    void *shared = nullptr;

    void allocate(size_t count)
    {
        clear();
        if (count > SHORT && adjx_mem_alloc(count * sizeof(double), &shared) == ADJX_OK)
            return;
        if (count < capacity)
            return;
        own.reset(new double[count + 1]());
        capacity = count + 1;
    }
};

// What adjx reads and writes between a post and its completion.
struct transfer {
    staging x, dx, y, dy; // NOLINT(misc-non-private-*)

    // Gives back the shared memory of the values.
    void clear()
    {
        x.clear();
        y.clear();
    }
};

// Keeps the transfers that nobody will wait for, such as that of a freed send, until they have
// ended.
class unfinished_transfers
{
public:
    static unfinished_transfers &get()
    {
        static auto *const only = new unfinished_transfers; // it outlives static tapes
        return *only;
    }

    void add(std::shared_ptr<transfer> data)
    {
        const std::lock_guard<std::mutex> held(lock);
        kept.push_back(std::move(data));
    }

    void free_ended()
    {
        const std::lock_guard<std::mutex> held(lock);
        kept.erase(std::remove_if(kept.begin(), kept.end(), has_ended), kept.end());
    }

private:
    std::mutex lock;
    std::vector<std::shared_ptr<transfer>> kept;

    static bool has_ended(const std::shared_ptr<transfer> &data)
    {
        return !data->x.is_in_use() && !data->dx.is_in_use() && !data->y.is_in_use() &&
               !data->dy.is_in_use();
    }
};

// An adjx tape, with the tool's Note beside each entry. Sizes count doubles.
template <class Note> class late_tape
{
public:
    struct entry : Note {
        size_t size = 0;     // of a post's x, or of what arrived in a completion's y
        size_t capacity = 0; // of a post's y
        adjx_entry_t post = 0;
        std::unique_ptr<transfer> open; // of a post, while adjx may use it
    };

    late_tape()
    {
        check(adjx_tape_create(&tape));
    }
    late_tape(const late_tape &) = delete;
    late_tape &operator=(const late_tape &) = delete;
    ~late_tape()
    {
        (void)adjx_tape_free(&tape); // fails harmlessly after adjx_finalize
        forget(0);
    }

    adjx_tape_t handle() const
    {
        return tape;
    }

    size_t size() const
    {
        return entries.size();
    }

    entry &operator[](adjx_entry_t id)
    {
        return entries[id];
    }

    // Each entry that adjx makes needs one of these two.
    entry &note_post(adjx_entry_t id, size_t inputs, size_t capacity)
    {
        entry &noted = note_completion(id, id, inputs);
        noted.capacity = capacity;
        return noted;
    }

    entry &note_completion(adjx_entry_t id, adjx_entry_t post, size_t outputs)
    {
        while (entries.size() <= id)
            entries.emplace_back();
        entries[id].post = post;
        entries[id].size = outputs;
        return entries[id];
    }

    void truncate(adjx_entry_t mark)
    {
        check(adjx_tape_truncate(tape, mark));
        forget(mark);
    }

    // Reverses a range, in which no post follows a completion, as one batch.
    // take(completion, dy) moves the tool's adjoints to dy, and add(post, dx) adds dx to them.
    template <class Take, class Add>
    void reverse(adjx_entry_t begin, adjx_entry_t end, size_t width, Take take, Add add)
    {
        entry *const range = entries.data() + begin;
        const size_t count = end - begin;
        size_t total = 0;
        for (size_t i = 0; i < count; i++)
            total += room_for(range[i].size * width);
        double *next = adjoints.resize(total);
        if (shadows.size() < count)
            shadows.resize(count);
        void **const given = shadows.data();
        for (size_t i = count; i-- > 0; next += room_for(range[i].size * width)) {
            given[i] = next;
            if (range[i].size == 0)
                continue;
            if (range[i].post == begin + i)
                std::fill_n(next, range[i].size * width, 0.0);
            else
                take(range[i], next);
        }
        check(adjx_tape_reverse_entries(tape, begin, end, given, width));
        for (size_t i = count; i-- > 0;) {
            if (range[i].post == begin + i && range[i].size != 0)
                add(range[i], static_cast<const double *>(given[i]));
            range[i].open.reset();
        }
        adjoints.clear();
        if (begin == 0)
            check(adjx_flush(tape));
    }

    // Runs an entry forwards again, with `width` tangents. read(post, x, dx) fills arrays that
    // start as zeros, and write(completion, y, dy) gets what has arrived.
    template <class Read, class Write>
    void replay(adjx_entry_t id, size_t width, Read read, Write write)
    {
        entry &post = entries[entries[id].post];
        if (entries[id].post != id) {
            check(adjx_tape_execute_entry(tape, id, nullptr, nullptr, nullptr, nullptr, width));
            write(entries[id], post.open->y.data(), post.open->dy.data());
            post.open.reset();
            return;
        }
        std::unique_ptr<transfer> data(new transfer);
        double *const x = data->x.zeros(post.size);
        double *const dx = data->dx.zeros(post.size * width);
        double *const y = data->y.resize(post.capacity);
        double *const dy = data->dy.resize(post.capacity * width);
        read(post, x, dx);
        // A broadcast takes its one buffer twice.
        check(adjx_tape_execute_entry(tape, id, post.size != 0 ? x : y, post.size != 0 ? dx : dy,
                                      post.capacity != 0 ? y : x, post.capacity != 0 ? dy : dx,
                                      width));
        abandon(post);
        post.open = std::move(data);
    }

private:
    adjx_tape_t tape = ADJX_TAPE_NULL;
    std::vector<entry> entries;
    staging adjoints;
    std::vector<void *> shadows;

    // Whole cache lines, and at least one.
    static size_t room_for(size_t count)
    {
        return count / 8 * 8 + 8;
    }

    static void abandon(entry &post)
    {
        if (post.open != nullptr)
            unfinished_transfers::get().add(std::move(post.open));
    }

    // After adjx has dropped the entries.
    void forget(adjx_entry_t mark)
    {
        for (; entries.size() > mark; entries.pop_back())
            abandon(entries.back());
        unfinished_transfers::get().free_ended();
    }
};

} // namespace detail
} // namespace adjx

#endif

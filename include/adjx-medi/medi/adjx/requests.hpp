// Running a call through the bridge, and completing it.
#ifndef ADJX_MEDI_REQUESTS_HPP
#define ADJX_MEDI_REQUESTS_HPP

#include "tool.hpp"

#include <climits>

namespace medi
{

struct AMPI_Request {
    MPI_Request request = MPI_REQUEST_NULL;
    adjx::ampi::pending *handle = nullptr; // null if adjx needs no help
};

inline bool operator==(const AMPI_Request &first, const AMPI_Request &second)
{
    return first.request == second.request && first.handle == second.handle;
}

inline bool operator!=(const AMPI_Request &first, const AMPI_Request &second)
{
    return !(first == second);
}

const AMPI_Request AMPI_REQUEST_NULL{};

} // namespace medi

namespace adjx
{
namespace ampi
{

// What a thread reuses from call to call.
struct workspace {
    std::vector<std::unique_ptr<pending>> spare;
    std::vector<MPI_Request> requests;
    std::vector<MPI_Status> statuses;
    std::vector<pending *> finished;
    std::vector<int> counts[2];

    static workspace &get()
    {
        static thread_local workspace only;
        return only;
    }
};

inline pending *open_pending(const call &made, taped_tool *numbers)
{
    std::vector<std::unique_ptr<pending>> &spare = workspace::get().spare;
    pending *const open = spare.empty() ? new pending : spare.back().release();
    if (!spare.empty())
        spare.pop_back();
    open->made = made;
    open->numbers = numbers;
    open->is_persistent = open->is_open = false;
    open->fold = nullptr;
    for (medi::AMPI_Datatype type : {made.x.type, made.y.type})
        if (type != nullptr)
            type->retain();
    return open;
}

inline void close_pending(pending *open)
{
    for (medi::AMPI_Datatype type : {open->made.x.type, open->made.y.type})
        if (type != nullptr)
            type->release();
    workspace::get().spare.emplace_back(open);
}

inline void stage(const call &made, int form, MPI_Request *request, MPI_Status *status)
{
    adjx_mpi_stage(made.kind, form, made.comm, made.op.primalFunction, request, status);
}

inline int run_staged(const void *x, void *y, adjx_tape_t tape = ADJX_TAPE_NULL)
{
    if (tape != ADJX_TAPE_NULL)
        adjx_mpi_run_on_tape(x, y, tape);
    else
        adjx_mpi_run(x, y, ADJX_MPI_NO_BUFFER);
    return adjx_mpi_result();
}

// On the caller's own buffers.
inline int run_plain(const call &made, int form, MPI_Request *request, MPI_Status *status)
{
    stage(made, form, request, status);
    for (const side *each : {&made.x, &made.y})
        adjx_mpi_stage_side(
            each == &made.x ? ADJX_MPI_X : ADJX_MPI_Y, each->count, each->counts, each->displs,
            each->type != nullptr ? each->type->mpi : MPI_DATATYPE_NULL, made.rank, made.tag);
    if (made.kind == ADJX_MPI_MRECV)
        adjx_mpi_stage_mrecv(form, made.y.count, made.y.type->mpi, made.message, request, status);
    return run_staged(made.x.buffer, made.y.buffer);
}

inline int as_count(size_t doubles)
{
    if (doubles > INT_MAX)
        fail("a call has more than 2^31 doubles to move; split it");
    return static_cast<int>(doubles);
}

// A collective's side, as parts of doubles that lie end to end.
inline void stage_parts(const pending &open, int which, const side &parts)
{
    const size_t stride = open.numbers->doubles + 1;
    const auto ranks = static_cast<size_t>(parts.parts);
    std::vector<int> &counts = workspace::get().counts[which];
    counts.resize(2 * ranks + 1);
    size_t total = 0;
    for (size_t part = 0; part < ranks && parts.counts != nullptr; part++) {
        counts[part] = as_count(cells_of(part_of(parts, static_cast<int>(part))) * stride);
        counts[ranks + part] = as_count(total);
        total += static_cast<size_t>(counts[part]);
    }
    const bool is_ragged = parts.counts != nullptr;
    // Ranks without this side still give its count, which a broadcast or a reduction needs.
    const size_t cells = parts.type != nullptr ? parts.type->cells : 0;
    adjx_mpi_stage_side(which,
                        as_count(static_cast<size_t>(std::max(parts.count, 0)) * cells * stride),
                        is_ragged ? counts.data() : nullptr, is_ragged ? &counts[ranks] : nullptr,
                        MPI_DOUBLE, open.made.rank, 0);
}

// Without a tape, a message is the bytes of its numbers, so AMPI_BYTE can receive it.
inline int start(pending &open, MPI_Request *request, MPI_Status *status)
{
    const call &made = open.made;
    const int form = request != nullptr ? ADJX_MPI_NONBLOCKING : ADJX_MPI_BLOCKING;
    open.is_open = true;
    open.is_staged = !is_message(made) || open.numbers->is_recording();
    if (!open.is_staged) {
        open.numbers->apply(taped_tool::change::deactivate, made.y);
        return run_plain(made, form, request, status);
    }
    adjx_tape_t tape = open.numbers->pack(open);
    double *x = open.words->x.data();
    double *y = open.words->y.data();
    if (is_message(made)) {
        const bool receives = made.y.parts != 0;
        const int count =
            as_count(message_size(cells_of(receives ? made.y : made.x) * open.numbers->doubles));
        stage(made, form, request, status);
        adjx_mpi_stage_side(receives ? ADJX_MPI_Y : ADJX_MPI_X, count, nullptr, nullptr, MPI_DOUBLE,
                            made.rank, made.tag);
        if (made.kind == ADJX_MPI_MRECV)
            adjx_mpi_stage_mrecv(form, count, MPI_DOUBLE, made.message, request, status);
    } else {
        stage(made, form, request, status);
        stage_parts(open, ADJX_MPI_X, made.x);
        stage_parts(open, ADJX_MPI_Y, made.y);
        if (made.kind == ADJX_MPI_BCAST)
            x = y = made.x.parts != 0 ? x : y;
    }
    const int result = run_staged(x, y, tape);
    if (request != nullptr)
        open.numbers->end_step(open);
    return result;
}

// The cells that have arrived. A status of staging becomes one of the caller's type.
inline size_t read_status(const pending &open, MPI_Status *status)
{
    const side &y = open.made.y;
    if (!open.is_staged || !is_message(open.made) || y.parts == 0)
        return cells_of(y);
    int size = 0;
    MPI_Get_count(status, MPI_DOUBLE, &size);
    const size_t cells = values_in_message(static_cast<size_t>(size)) / open.numbers->doubles;
    MPI_Status_set_elements_x(
        status, MPI_BYTE,
        static_cast<MPI_Count>(cells * y.type->bytes / std::max<size_t>(y.type->cells, 1)));
    return cells;
}

// After adjx's completion. One call's completions are all received before any is ended.
inline void receive(pending &open, MPI_Status *status)
{
    const size_t cells = read_status(open, status);
    if (open.is_open && open.is_staged)
        open.numbers->unpack(open, cells);
    else if (open.is_open)
        open.numbers->apply(taped_tool::change::disown, open.made.y);
}

inline void end(pending &open)
{
    if (open.is_open && open.is_staged)
        open.numbers->end_step(open);
    if (open.is_open && open.fold != nullptr)
        open.fold(open);
    open.is_open = false;
}

// Blocks if `request` is null.
inline int submit(pending *open, medi::AMPI_Request *request, MPI_Status *status)
{
    if (request != nullptr) {
        *request = medi::AMPI_REQUEST_NULL;
        request->handle = open;
        return start(*open, &request->request, nullptr);
    }
    MPI_Status own{};
    status = status != MPI_STATUS_IGNORE ? status : &own;
    const int result = start(*open, nullptr, status);
    receive(*open, status);
    end(*open);
    close_pending(open);
    return result;
}

inline int submit_plain(const call &made, medi::AMPI_Request *request, MPI_Status *status,
                        int form = ADJX_MPI_NONBLOCKING)
{
    if (request == nullptr)
        return run_plain(made, ADJX_MPI_BLOCKING, nullptr, status);
    *request = medi::AMPI_REQUEST_NULL;
    return run_plain(made, form, &request->request, nullptr);
}

// Any wait or test. The bridge completes requests in the order of their list.
inline int complete(int kind, int count, medi::AMPI_Request *requests, int *flag, int *completed,
                    int *indices, MPI_Status *statuses)
{
    workspace &space = workspace::get();
    const auto length = static_cast<size_t>(std::max(count, 0));
    space.requests.resize(length + 1);
    space.statuses.resize(std::max(space.statuses.size(), length + 1));
    statuses = statuses != MPI_STATUSES_IGNORE ? statuses : space.statuses.data();
    for (size_t i = 0; i < length; i++)
        space.requests[i] = requests[i].request;
    adjx_mpi_stage_requests(kind, count, space.requests.data(), flag, completed, indices, statuses);
    const int result = run_staged(nullptr, nullptr);

    space.finished.clear();
    int place = 0; // among the statuses of a call that gives indices
    for (int i = 0; i < count; i++) {
        medi::AMPI_Request &each = requests[i];
        if (each.request == space.requests[static_cast<size_t>(i)])
            continue;
        each.request = MPI_REQUEST_NULL;
        if (each.handle == nullptr)
            continue;
        while (indices != nullptr && indices[place] != i)
            place++;
        receive(*each.handle, &statuses[indices != nullptr ? place : i]);
        space.finished.push_back(each.handle);
        each.handle = each.handle->is_persistent ? each.handle : nullptr;
    }
    for (pending *open : space.finished) // a fold computes, so every step must come before it
        if (open->is_open && open->is_staged)
            open->numbers->end_step(*open);
    for (pending *open : space.finished) {
        end(*open);
        if (!open->is_persistent)
            close_pending(open);
    }
    return result;
}

} // namespace ampi
} // namespace adjx

namespace medi
{

#define ADJX_MEDI_COMPLETION(name, kind, parameters, ...)          \
    inline int AMPI_##name parameters                              \
    {                                                              \
        return adjx::ampi::complete(ADJX_MPI_##kind, __VA_ARGS__); \
    }

// clang-format off
ADJX_MEDI_COMPLETION(Wait, WAIT, (AMPI_Request *request, MPI_Status *status),
                     1, request, nullptr, nullptr, nullptr, status)
ADJX_MEDI_COMPLETION(Test, TEST, (AMPI_Request *request, int *flag, MPI_Status *status),
                     1, request, flag, nullptr, nullptr, status)
ADJX_MEDI_COMPLETION(Waitall, WAITALL, (int count, AMPI_Request *requests, MPI_Status *statuses),
                     count, requests, nullptr, nullptr, nullptr, statuses)
ADJX_MEDI_COMPLETION(Testall, TESTALL,
                     (int count, AMPI_Request *requests, int *flag, MPI_Status *statuses),
                     count, requests, flag, nullptr, nullptr, statuses)
ADJX_MEDI_COMPLETION(Waitany, WAITANY,
                     (int count, AMPI_Request *requests, int *index, MPI_Status *status),
                     count, requests, nullptr, nullptr, index, status)
ADJX_MEDI_COMPLETION(Testany, TESTANY,
                     (int count, AMPI_Request *requests, int *index, int *flag, MPI_Status *status),
                     count, requests, flag, nullptr, index, status)
ADJX_MEDI_COMPLETION(Waitsome, WAITSOME,
                     (int count, AMPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
                     count, requests, nullptr, done, indices, statuses)
ADJX_MEDI_COMPLETION(Testsome, TESTSOME,
                     (int count, AMPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
                     count, requests, nullptr, done, indices, statuses)
// clang-format on
#undef ADJX_MEDI_COMPLETION

inline int AMPI_Request_get_status(AMPI_Request request, int *flag, MPI_Status *status)
{
    MPI_Status own{};
    status = status != MPI_STATUS_IGNORE ? status : &own;
    adjx_mpi_stage_get_status(request.request, flag, status);
    const int result = adjx::ampi::run_staged(nullptr, nullptr);
    if (*flag != 0 && request.handle != nullptr && request.request != MPI_REQUEST_NULL) {
        adjx::ampi::receive(*request.handle, status);
        adjx::ampi::end(*request.handle);
    }
    return result;
}

inline int AMPI_Cancel(AMPI_Request *request)
{
    return adjx_mpi_cancel(&request->request);
}

inline int AMPI_Request_free(AMPI_Request *request)
{
    int result = MPI_SUCCESS;
    int is_done = 0;
    if (request->handle != nullptr && request->request != MPI_REQUEST_NULL)
        result = AMPI_Request_get_status(*request, &is_done, MPI_STATUS_IGNORE);
    adjx::ampi::pending *const open = request->handle;
    if (open != nullptr && open->is_open &&
        (open->made.y.parts != 0 || !adjx::ampi::is_message(open->made)))
        adjx::ampi::fail("AMPI_Request_free: the request has numbers left to receive; wait for it");
    if (open == nullptr || request->request != MPI_REQUEST_NULL) {
        adjx_mpi_stage_requests(ADJX_MPI_REQUEST_FREE, 1, &request->request, nullptr, nullptr,
                                nullptr, nullptr);
        result = adjx::ampi::run_staged(nullptr, nullptr);
    }
    if (open != nullptr && open->is_open && open->is_staged)
        open->numbers->hand_over(*open);
    if (open != nullptr)
        adjx::ampi::close_pending(open);
    *request = AMPI_REQUEST_NULL;
    return result;
}

inline int AMPI_Start(AMPI_Request *request)
{
    if (request->handle == nullptr) {
        adjx_mpi_stage_requests(ADJX_MPI_START, 1, &request->request, nullptr, nullptr, nullptr,
                                nullptr);
        return adjx::ampi::run_staged(nullptr, nullptr);
    }
    if (request->request != MPI_REQUEST_NULL)
        adjx::ampi::fail("AMPI_Start: the request is active; wait for it first");
    return adjx::ampi::start(*request->handle, &request->request, nullptr);
}

inline int AMPI_Startall(int count, AMPI_Request *requests)
{
    int result = MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++)
        result = AMPI_Start(&requests[i]);
    return result;
}

} // namespace medi

#endif

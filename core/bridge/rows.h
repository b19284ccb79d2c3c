/* Makes the rows of adjx/mpi_calls.h stage into a variable named `call`. */
#pragma once

#include "core/bridge/call.h"

#define adjx_mpi_stage(...) adjx_call_stage(&call, __VA_ARGS__)
#define adjx_mpi_stage_side(...) adjx_call_stage_side(&call, __VA_ARGS__)
#define adjx_mpi_stage_typed_side(...) adjx_call_stage_typed_side(&call, __VA_ARGS__)
#define adjx_mpi_stage_mrecv(...) adjx_call_stage_mrecv(&call, __VA_ARGS__)
#define adjx_mpi_stage_requests(...) adjx_call_stage_requests(&call, __VA_ARGS__)
#define adjx_mpi_stage_get_status(...) adjx_call_stage_get_status(&call, __VA_ARGS__)
#define adjx_mpi_stage_packing(...) adjx_call_stage_packing(&call, __VA_ARGS__)
#define adjx_mpi_stage_window(...) adjx_call_stage_window(&call, __VA_ARGS__)
#define adjx_mpi_stage_memory(...) adjx_call_stage_memory(&call, __VA_ARGS__)
#define adjx_mpi_stage_query(...) adjx_call_stage_query(&call, __VA_ARGS__)

#define ADJX_DEFINE_EXPORTED(name, parameters)                  \
    __attribute__((visibility("default"))) int name parameters; \
    int name parameters

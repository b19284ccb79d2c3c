/* Runs a program for one rank. It trusts adjx_program_verify, and nothing else about the code. */
#pragma once

#include "core/plan/compiler/schedule.h"

typedef struct {
    size_t count;
    const adjx_symbol_t *symbols;
} adjx_symbols_t;

/* For one rank. Fuzzers lower it. */
extern uint64_t adjx_machine_step_limit;

/* Refills `schedule`, whose rank and size are set. It borrows the symbols' lists and the program's
 * source. */
adjx_status_t adjx_machine_run(const adjx_program_t *program, adjx_symbols_t symbols,
                               adjx_schedule_t *schedule);

/* The table of collectives. */
#include "algorithms/collective.h"

const plait_collective_info plait_collectives[PLAIT_COLLECTIVE_COUNT] = {
    [PLAIT_REFUSED] = {.name = "a refused call"},
    [PLAIT_BARRIER] = {.name = "barrier"},
    [PLAIT_ALLREDUCE] = {"allreduce", PLAIT_WHOLE_TENSOR, PLAIT_WHOLE_TENSOR, .reduces = true},
    [PLAIT_REDUCE] = {"reduce", PLAIT_WHOLE_TENSOR, PLAIT_WHOLE_TENSOR, .reduces = true,
                      .root_out = true},
    [PLAIT_BROADCAST] = {"broadcast", PLAIT_WHOLE_TENSOR, PLAIT_WHOLE_TENSOR, .root_in = true},
    [PLAIT_ALLGATHER] = {"allgather", PLAIT_OWN_BLOCK, .out = PLAIT_ALL_BLOCKS},
    [PLAIT_REDUCE_SCATTER] = {"reduce_scatter", PLAIT_ALL_BLOCKS, PLAIT_OWN_BLOCK, .reduces = true},
    [PLAIT_ALLTOALL] = {"alltoall", PLAIT_ALL_BLOCKS, .out = PLAIT_ALL_BLOCKS},
    [PLAIT_GATHER] = {"gather", PLAIT_OWN_BLOCK, PLAIT_ALL_BLOCKS, .root_out = true},
    [PLAIT_SCATTER] = {"scatter", PLAIT_ALL_BLOCKS, PLAIT_OWN_BLOCK, .root_in = true},
    [PLAIT_SCAN] = {"scan", PLAIT_WHOLE_TENSOR, PLAIT_WHOLE_TENSOR, .reduces = true,
                    .is_scan = true},
    [PLAIT_EXSCAN] = {"exscan", PLAIT_WHOLE_TENSOR, PLAIT_WHOLE_TENSOR, .reduces = true,
                      .is_scan = true},
};

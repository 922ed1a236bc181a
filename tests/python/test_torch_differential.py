"""Random programs give on plait what they give on gloo, wherever gloo's result is right.

The reference of torch_programs.py tells what is right. plait must always agree with it. gloo must
agree with it on contiguous tensors that do not overlap, which is the check of the reference.

pytest runs a sample. `python test_torch_differential.py FIRST COUNT` runs any range of seeds.
"""

import sys
import warnings

import torch
import torch.distributed as dist

import torch_steps
from ranks import on_process_group
from torch_programs import GROUPS, RANKS, Program

SEEDS_IN_ONE_JOB = 200


def kinds_that_gloo_has(group):
    kinds = list(torch_steps.KINDS)
    try:
        dist.all_to_all(list(torch.zeros(RANKS, 1)), list(torch.zeros(RANKS, 1)), group)
    except RuntimeError as error:
        if "does not support" not in str(error):
            raise
        kinds.remove(torch_steps.all_to_all)
    return kinds


def differences(buffers, expected):
    pairs = enumerate(zip(buffers, expected, strict=True))
    return {index: pair for index, pair in pairs if not torch.equal(*pair)}


def compare_backends(seeds):
    @on_process_group(RANKS)
    def job(rank):
        warnings.simplefilter("ignore", FutureWarning)
        groups = {
            backend: [dist.new_group(list(ranks), backend=backend) for ranks in GROUPS]
            for backend in ("gloo", "plait")
        }
        kinds = kinds_that_gloo_has(groups["gloo"][0])
        is_gloo_right = torch.zeros(len(seeds), dtype=torch.bool)
        for index, seed in enumerate(seeds):
            program = Program(seed, kinds)
            try:
                expected = program.reference(rank)
                on_gloo, on_plait = (
                    "not run"
                    if backend == "gloo" and program.may_end_gloo
                    else differences(program.run(rank, backend, groups[backend]), expected)
                    for backend in groups
                )
                assert not on_plait, f"plait's buffers, and the right ones: {on_plait}"
                assert not (program.is_plain and on_gloo), f"gloo's, the reference's: {on_gloo}"
            except Exception as error:
                error.add_note(f"in the program of seed {seed}:\n{program}")
                raise
            is_gloo_right[index] = not on_gloo
            dist.barrier()  # so that one program's tags do not meet the next one's
        dist.all_reduce(is_gloo_right, dist.ReduceOp.MIN)
        agreed = int(is_gloo_right.sum())
        if rank == 0:
            print(f"seeds {seeds[0]} to {seeds[-1]}: plait right in all, gloo in {agreed}")

    job()


def test_random_programs():
    compare_backends(range(SEEDS_IN_ONE_JOB))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for start in range(first, first + count, SEEDS_IN_ONE_JOB):
        compare_backends(range(start, min(start + SEEDS_IN_ONE_JOB, first + count)))

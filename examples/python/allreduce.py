"""Averages a NumPy array over all ranks: plait-run -n 4 python allreduce.py"""

import numpy as np

import plait

with plait.Communicator() as comm:
    x = np.full(3, float(comm.rank))
    comm.allreduce(x, op="avg")
    print(f"rank {comm.rank} of {comm.size}: {x}")

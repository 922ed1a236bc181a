"""Data-parallel regression in Paddle. Any number of ranks that divides 240 learns the same model.

python -m paddle.distributed.launch --nproc_per_node 2 examples/paddle/train.py
"""

import paddle

import plait

with plait.Communicator() as comm:
    points = paddle.linspace(-3, 3, 240).unsqueeze(1)[comm.rank :: comm.size]
    targets = paddle.sin(points)

    paddle.seed(comm.rank + 1)
    model = paddle.nn.Sequential(paddle.nn.Linear(1, 16), paddle.nn.Tanh(), paddle.nn.Linear(16, 1))
    parameters = model.parameters()
    for parameter in parameters:
        comm.broadcast(parameter, root=0)
    optimizer = paddle.optimizer.Momentum(0.03, parameters=parameters)

    for _ in range(300):
        loss = paddle.nn.functional.mse_loss(model(points), targets)
        loss.backward()
        comm.allreduce_list([parameter.grad for parameter in parameters], op="avg")
        optimizer.step()
        optimizer.clear_grad()

    comm.allreduce(loss, op="avg")
    print(f"rank {comm.rank} of {comm.size}: loss {loss.item():.5f}")

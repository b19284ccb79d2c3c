"""Trains a pipeline of PyTorch modules, one for each rank, beside the whole model."""

import dataclasses

import torch
from mpi4py import MPI

import adjx.torch as adjx

R, P = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
WORDS = torch.tensor([0, 2])
torch.set_default_dtype(torch.float64)


@dataclasses.dataclass(frozen=True)
class Box:
    inside: object


class Stage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)
        self.words = torch.nn.Embedding(4, 3, sparse=True)
        self.unused = torch.nn.Linear(3, 3)

    def forward(self, x):
        return torch.tanh(self.layer(x) + self.words(WORDS))


def serial(stages, x):
    loss = 0
    for stage in stages:
        x = stage(x)
        loss = loss + x.square().sum()
    return loss


@adjx.differentiable
def parallel(stage, x):
    x = stage.inside(adjx.recv(x, R - 1) if R else x)
    if R < P - 1:
        adjx.send(x, R + 1)
    return Box({"loss": x.square().sum()}), x


def train(loss, frozen):
    torch.manual_seed(0)
    stages = torch.nn.ModuleList(Stage() for _ in range(P))
    stages[frozen].requires_grad_(False)
    optimiser = torch.optim.SGD(stages.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        sum(loss(stages, x) for x in torch.randn(2, 2, 3)).backward()
        optimiser.step()
    return [(parameter.detach(), parameter.grad) for parameter in stages[R].parameters()]


for frozen in range(P):
    torch.testing.assert_close(
        train(lambda stages, x: parallel(Box(stages[R]), x)[0].inside["loss"], frozen),
        train(serial, frozen))

# An unused argument adds nothing to a gradient, even where its own slope is infinite.
x = torch.tensor([0.0, 1.0], requires_grad=True)
adjx.differentiable(lambda x, *unused: adjx.allreduce(x).sum())(
    x, x.sqrt(), torch.nn.LazyLinear(1)).backward()
assert x.grad.tolist() == [P, P]
print(f"rank {R} agrees")

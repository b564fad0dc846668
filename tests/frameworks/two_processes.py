"""One of two ranks, which check DistributedDataParallel and FSDP against plain PyTorch on all the data."""

import os
import sys

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import tensorcalc as tc


class Layer(torch.nn.Linear):
    def forward(self, x):
        return tc.contract("y[n,o] := tanh(sum[i](x[n,i]*W[o,i]) + b[o])", x=x, W=self.weight, b=self.bias)


class Plain(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh()


def network(kind):
    torch.manual_seed(0)
    return torch.nn.Sequential(kind(6, 8, dtype=float), kind(8, 4, dtype=float))


def sharded(model):
    for part in (*model, model):
        fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
    return model


def trained(model, x):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    return [each.full_tensor() if hasattr(each, "full_tensor") else each for each in model.parameters()]


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"], rank = "lo0" if sys.platform == "darwin" else "lo", int(sys.argv[2])
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    x = torch.linspace(-2, 2, 60, dtype=float).reshape(10, 6).sin()
    for wrap in (DistributedDataParallel, sharded):
        torch.testing.assert_close(trained(wrap(network(Layer)), x[rank::2]), trained(network(Plain), x))
    torch.distributed.destroy_process_group()

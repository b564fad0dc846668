"""Train a PyTorch model with a layer of radial basis functions that is one line of index notation."""

import torch

import tensorcalc as tc


class RadialBasis(torch.nn.Module):
    # PyTorch would store a batch × centres × dimensions array for the backward pass. This stores none.
    formula = tc.compile("y[n,o] := exp(-sum[d]((x[n,d] - centres[c,d])^2)*exp(sharpness[c]))*weights[c,o]")

    def __init__(self, dimensions: int, centres: int, outputs: int) -> None:
        super().__init__()
        self.centres = torch.nn.Parameter(torch.randn(centres, dimensions))
        self.sharpness = torch.nn.Parameter(torch.zeros(centres))
        self.weights = torch.nn.Parameter(torch.zeros(centres, outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.formula(x=x, centres=self.centres, sharpness=self.sharpness, weights=self.weights)


def error(model: torch.nn.Module, points: int) -> torch.Tensor:
    """How far the model is from a wave, on new random points."""
    x = 4 * torch.rand(points, 2) - 2
    return ((model(x)[:, 0] - torch.sin(2 * x[:, 0]) * torch.cos(x[:, 1])) ** 2).mean()


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(RadialBasis(2, 32, 4), torch.nn.Linear(4, 1))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    print(f"Error on new points, before: {error(model, 256).item():.4f}")
    for _ in range(300):
        optimiser.zero_grad()
        error(model, 256).backward()
        optimiser.step()
    print(f"Error on new points, after training: {error(model, 256).item():.4f}")


if __name__ == "__main__":
    main()

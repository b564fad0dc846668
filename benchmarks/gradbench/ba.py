"""Bundle adjustment: the errors of projected points and of their weights, and the blocks of their Jacobian.

A camera is a rotation, a centre, a focal length, a principal point and two coefficients of distortion.
"""

from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, transforms
from benchmarks.gradbench.rotations import rotated
from benchmarks.peers import Function

REPROJECTION = """
r[p,i] := camera[p,i]  (i in range(3))
Y[p,i] := X[p,i] - camera[p,i+3]
square[p] := r[p,i]^2
turn[p] := sqrt(square[p])
cosine[p] := cos(turn[p])
across[p] := where(square[p] > 0, sin(turn[p])/turn[p], 1)
along[p] := where(square[p] > 0, sum[i](r[p,i]*Y[p,i])*(1 - cosine[p])/square[p], 0)
cross[p,i] := stack[i](r[p,1]*Y[p,2] - r[p,2]*Y[p,1], r[p,2]*Y[p,0] - r[p,0]*Y[p,2],
                       r[p,0]*Y[p,1] - r[p,1]*Y[p,0])
Z[p,i] := Y[p,i]*cosine[p] + cross[p,i]*across[p] + r[p,i]*along[p]
u[p,i] := Z[p,i]/Z[p,2]  (i in range(2))
s[p] := u[p,i]^2
zoom[p] := camera[p,6]*(1 + camera[p,9]*s[p] + camera[p,10]*s[p]^2)
error[p,i] := w[p]*(u[p,i]*zoom[p] + camera[p,i+7] - feature[p,i])
"""
PENALTY = "penalty[p] := 1 - w[p]^2"
SOURCE = f"""
camera[p,c] := cameras[seer[p],c]
X[p,i] := points[seen[p],i]
{REPROJECTION}
{PENALTY}
return error, penalty
"""


def draw(random: np.random.Generator, n: int, m: int, p: int) -> Inputs:
    cameras = 0.3 * random.standard_normal((n, 11))
    cameras[:, 6] += 400
    return {
        "cameras": cameras,
        "points": random.random((m, 3)) + np.array([0, 0, 10]),
        "w": random.random(p),
        "feature": 100 * random.standard_normal((p, 2)),
        "seer": np.arange(p) % n,
        "seen": np.arange(p) % m,
    }


def _reprojection(xp: Any, feature: Any, camera: Any, point: Any, w: Any) -> Any:
    """An array for each coordinate, since axes of length 3 vectorise badly."""
    c, point, feature = (tuple(xp.moveaxis(each, -1, 0)) for each in (camera, point, feature))
    x, y, z = rotated(xp, c[:3], [point[i] - c[i + 3] for i in range(3)])
    u = x / z, y / z
    s = u[0] * u[0] + u[1] * u[1]
    zoom = c[6] * (1 + c[9] * s + c[10] * s * s)
    return xp.stack([w * (u[i] * zoom + c[i + 7] - feature[i]) for i in range(2)], -1)


def objective(xp: Any, cameras: Any, points: Any, w: Any, feature: Any, seer: Any, seen: Any) -> Any:
    return _reprojection(xp, feature, cameras[seer], points[seen], w), 1 - w * w


def our_blocks(cameras: Any, points: Any, w: Any, feature: Any, seer: Any, seen: Any) -> Any:
    rows = {"camera": cameras.take(seer, 0), "X": points.take(seen, 0), "w": w}
    blocks = tc.jacobian(REPROJECTION, **rows, feature=feature, wrt=tuple(rows), batch=1)
    return *blocks.values(), tc.jacobian(PENALTY, w=w, batch=1)["w"]


def their_blocks(xp: Any, cameras: Any, points: Any, w: Any, feature: Any, seer: Any, seen: Any) -> Any:
    library = transforms(xp)
    each: Function = library.jacrev(partial(_reprojection, xp), argnums=(1, 2, 3))
    blocks = library.vmap(each)(feature, cameras[seer], points[seen], w)
    return *blocks, library.grad(lambda w: (1 - w * w).sum())(w)


PROBLEM = Problem(
    "ba",
    draw,
    [{"n": 21, "m": 11_315, "p": 36_455}, {"n": 257, "m": 65_132, "p": 225_911}],
    "p",
    {OURS: [SOURCE], "torch": [objective], "jax": [objective]},
    lambda source: our_blocks,
    lambda objective: their_blocks,
)

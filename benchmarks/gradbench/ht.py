"""Hand tracking: how far points lie from a skinned mesh, and the Jacobian of that.

`theta` holds a rotation, a translation and the joints' angles. Each point is matched to a triangle, in which
`u` places it. The Jacobian is dense to `theta`, and has a block for each point to `u`.

The sizes are the two of ADBench's paper. The hand is random, with the joints of ADBench's.
"""

from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, transforms
from benchmarks.gradbench.rotations import rotated
from benchmarks.peers import Function

#: The wrist, five fingers of four bones each, and the forearm.
PARENTS = (0, *[0 if bone % 4 == 0 else bone for bone in range(20)], 0)

SOURCE = """
c[b,a] := cos(moves[b,a]*theta[slot[b,a]])
s[b,a] := sin(moves[b,a]*theta[slot[b,a]])
joint[b,i,j] := stack[i](stack[j](c[b,1], -s[b,1]*c[b,0], s[b,1]*s[b,0], 0),
                         stack[j](s[b,1], c[b,1]*c[b,0], -c[b,1]*s[b,0], 0),
                         stack[j](0, s[b,0], c[b,0], 0),
                         stack[j](0, 0, 0, 1))
relative[b,i,j] := rest[b,i,k]*joint[b,k,j]
absolute[0,i,j] := relative[0,i,j]
for bone in range(1, size(parent, 0)):
    absolute[bone,i,j] := absolute[parent[bone],i,k]*relative[bone,k,j]
T[b,i,j] := absolute[b,i,k]*inverse[b,k,j]  (i in range(3))

r[i] := theta[i]  (i in range(3))
square := r[i]^2
turn := sqrt(square)
across := where(square > 0, sin(turn)/turn, 1)
along[b,j] := where(square > 0, sum[i](r[i]*T[b,i,j])*(1 - cos(turn))/square, 0)
cross[b,i,j] := r[mod(i+1)]*T[b,mod(i+2),j] - r[mod(i+2)]*T[b,mod(i+1),j]  (i in range(3))
turned[b,i,j] := T[b,i,j]*cos(turn) + cross[b,i,j]*across + r[i]*along[b,j]
V[v,i] := sum[b,j](weight[v,b]*turned[b,i,j]*base[v,j]) + theta[i+3]

share[n,k] := stack[k](u[n,0], u[n,1], 1 - u[n,0] - u[n,1])
error[n,i] := points[n,i] - sum[k](share[n,k]*V[triangles[match[n],k],i])
"""


def draw(random: np.random.Generator, vertices: int, n: int) -> Inputs:
    bones = len(PARENTS)
    # A finger's second bone bends and spreads, and the two after it only bend.
    moves = np.zeros((bones, 2))
    moves[1:21] = np.tile([[0, 0], [1, 1], [1, 0], [1, 0]], (5, 1))
    rest, inverse = np.tile(np.eye(4), (2, bones, 1, 1))
    for each in (rest, inverse):
        each[:, :3, :3] = np.linalg.qr(random.standard_normal((bones, 3, 3))).Q
        each[:, :3, 3] = random.standard_normal((bones, 3))
    return {
        "theta": random.standard_normal(26),
        "u": random.random((n, 2)) / 2,
        "moves": moves,
        "slot": 5 + moves.cumsum().astype(int).reshape(bones, 2),
        "parent": np.array(PARENTS),
        "rest": rest,
        "inverse": inverse,
        "weight": random.dirichlet(np.ones(bones), vertices),
        "base": np.column_stack([random.standard_normal((vertices, 3)), np.ones(vertices)]),
        "triangles": random.integers(vertices, size=(2 * vertices, 3)),
        "match": random.integers(2 * vertices, size=n),
        "points": random.standard_normal((n, 3)),
    }


def _bones(xp: Any, angles: Any, rest: Any, inverse: Any) -> Any:
    (c0, c1), (s0, s1) = xp.cos(angles).T, xp.sin(angles).T
    zero, one = xp.zeros_like(c0), xp.ones_like(c0)
    rows = [c1, -s1 * c0, s1 * s0, zero], [s1, c1 * c0, -c1 * s0, zero], [zero, s0, c0, zero]
    joints = xp.stack([*rows[0], *rows[1], *rows[2], zero, zero, zero, one], -1).reshape(-1, 4, 4)
    relative = rest @ joints
    absolute = [relative[0]]
    for bone in range(1, len(PARENTS)):
        absolute.append(absolute[PARENTS[bone]] @ relative[bone])
    return (xp.stack(absolute) @ inverse)[:, :3]


def blended(bones: Any, weight: Any, base: Any) -> Any:
    return ((weight @ bones.reshape(-1, 12)).reshape(-1, 3, 4) * base[:, None]).sum(2)


def weighted(bones: Any, weight: Any, base: Any) -> Any:
    """Only the last product depends on the pose, which suits the Jacobian."""
    return (weight[:, :, None] * base[:, None]).reshape(len(base), -1) @ bones.mT.reshape(-1, 3)


def objective(skinned: Function, xp: Any, theta: Any, u: Any, **model: Any) -> Any:
    bones = _bones(xp, model["moves"] * theta[model["slot"]], model["rest"], model["inverse"])
    # Turning the bones' columns costs less than turning every vertex.
    turned = xp.stack(rotated(xp, tuple(theta[:3]), tuple(xp.moveaxis(bones, 1, 0))), 1)
    vertices = skinned(turned, model["weight"], model["base"]) + theta[3:6]
    first, second, third = (vertices[each] for each in model["triangles"][model["match"]].T)
    return model["points"] - (u[:, :1] * first + u[:, 1:] * second + (1 - u[:, :1] - u[:, 1:]) * third)


def our_jacobian(**inputs: Any) -> Any:
    return tc.jacobian(SOURCE, **inputs, wrt="theta"), tc.jacobian(SOURCE, **inputs, wrt="u", batch=1)


def their_jacobian(objective: Function, xp: Any, theta: Any, u: Any, **model: Any) -> Any:
    forward = transforms(xp).jacfwd
    # One shift of all the points' places gives a column of every block.
    return (
        forward(lambda theta: objective(xp, theta, u, **model))(theta),
        forward(lambda shift: objective(xp, theta, u + shift, **model))(xp.zeros_like(u[0])),
    )


_WAYS = [partial(objective, blended), partial(objective, weighted)]
PROBLEM = Problem(
    "ht",
    draw,
    [{"vertices": 544, "n": 192}, {"vertices": 10_000, "n": 100_000}],
    "n",
    {OURS: [SOURCE], "torch": _WAYS, "jax": _WAYS},
    lambda source: our_jacobian,
    lambda way: partial(their_jacobian, way),
)

"""Random programs with loops and definitions, each with its text written out by plain substitution.

The written-out text has no loop and no definition, so it is an oracle that shares nothing with how loops are
bound, derived or run.
"""

import re
from dataclasses import dataclass

import numpy as np

import tensorcalc as tc

#: Every loop variable stays below this, and the tables have two more rows.
STEPS = 7
DEFINITIONS = """
squash(x, y) := tanh(x)*y/2
def turn(y, B, rate):
    f[i] := squash(sum[j](B[i,j]*y[j]), rate)
    y[0] += f[0]
    return f, y
def twice(y, B):
    for round in range(2):
        y, z := turn(y, B, 0.5 + round)
    return y
"""
_TURN = "f_[i] := tanh(sum[j]({B}*{y}[j]))*({rate})/2; y_[i] := {y}[i]; y_[0] += f_[0]"

# `a` and `b` are vectors, `t` and `r` loop variables. A pair is the text, and what it is written out as.
_SMOOTH = [
    "{a}[i] := sin({b}[i] + X[{t},i])",
    "{a}[i] := {b}[i]",
    "{a}[i] := {a}[i]/2 + sum[j](W[i,j]*{b}[j])/n",
    "{a}[j] := tanh(sum[i](A[{t}+1,i,j]*{b}[i])/n)",
    "{a}[i] += X[{t},i]*s/3",
    "{a}[i] *= cos(X[{r}+2,i]/4)",
    "{a}[i] := ({b}[mod(i+1)] + {a}[i] + {b}[pad(i-1)])/3",
    "{a}[i] := {b}[clamp(i+{t})]*X[mod({t}-3),i]",
    "{a}[i] := {b}[J[{t},i]]/2 + X[I[{t}],i]",
    "{a}[J[{t},i]] += {b}[i]/4",
    "{a}[0] = s*{b}[-1]/2",
    "s := s/2 + mean[i]({a}[i]*{b}[i])/({t} + 1)",
    "s += sin(X[{t},0])*0.5^{t}",
    "s := cos(s*H[{r},0])",
    "s := s + sin(s*X[{t},0])/3",
    "M[i,j] := M[i,j] - M[i,j]/9 + X[{t},i]*{b}[j]",
    "M[i,j] += X[{t},i]*{a}[j]",
    "M[i,j] := (M[j,i] + {a}[i]*{b}[j])/2",
    "M[i,k] := sin(sum[j](M[i,j]*A[{t},j,k])/n)",
    "{a}[i] := mean[j](M[i,j]*{b}[j])",
    "H[{t}+1,i] = H[{t},i]*{a}[i]/2 + X[{t},i]",
    ("H[{t},i] += H[{r}+1,mod(i+1)]/3", "H_[k,i] := H[k,i]; H[{t},i] += H_[{r}+1,mod(i+1)]/3"),
    "H[I[{t}],i] -= {a}[i]/2",
    "H[{t},J[{r},i]] += {a}[i]/2",
    "{a}[i] := H[{t}+2,i] - H[{r},i]/2",
    "{a}[i] := mean[k](H[k,i]*X[k,i])",
    "{a}[i] := sum[k](H[{t}+k,i])/3 (k in range(3))",
    "{a}[i] := {a}[i]/2 + sum[k](H[k,i]*X[k,i])/9 (k in range({t}))",
    "D[{t}+1,{r}+1] = (D[{t},{r}] + D[{t}+1,{r}]*D[{t},{r}+1]/4)/2 + X[{t},0]",
    "s := s/2 + D[{t},{r}]/2",
    "G[i,j] := W[i,j]/n + 3*(i == j) + sin({a}[i])/n; {b}[j] := solve(G[i,j], {a}[i])",
    "G[i,j] := A[{t},i,j]/n + 3*(i == j)*(1 - 2*(i == 0)); size_of := logdet(G[i,j]); s := sin(s + size_of)",
    "count := count + 1; {a}[i] := {a}[i]/2 + X[mod($count),i]",
    "R[i,j] := sin(R[j,i] + s)",
    "p := {a}[0]; {a}[i] := {b}[i]; {b}[i] := X[{t},i]*sin(p)",
    ("K[{t}+1,i] := K[{t},i]/2 + {a}[i]", "K[{t}+1,i] = K[{t},i]/2 + {a}[i]"),
    ("{a}[i] := squash({b}[i], X[{t},i])", "{a}[i] := tanh({b}[i])*X[{t},i]/2"),
    (
        "{a}, {b} := turn({b}, A[{t},...], s/2)",
        _TURN.format(B="A[{t},i,j]", y="{b}", rate="s/2") + "; {a}[i] := f_[i]; {b}[i] := y_[i]",
    ),
    (
        "{a} := twice({b}, W)",
        _TURN.format(B="W[i,j]", y="{b}", rate="0.5") + "; g_[i] := f_[i]; "
        + _TURN.format(B="W[i,j]", y="g_", rate="1.5") + "; {a}[i] := f_[i]",
    ),
]  # fmt: skip
_REAL = [
    "{a}[j] := logsumexp[i]({b}[i] + W[i,j])/3 + X[{t},j]",
    "{a}[j] := max[i](sin({b}[i]) + A[{t},i,j])/2",
    "{a}[i] := where(X[{t},i] > 0, {a}[i], sigmoid({b}[i]))",
    "best := argmax[i](X[{t},i]); s := {a}[$best]/2",
    "(max) H[{t},i] ^= X[{r},i]*{a}[i]",
    "s := prod[i](1 + sin({a}[i])/n)/2",
    "p := prod[k](cos(X[{t},0])) (k in range(3)); s += p",
    "G[i,j] := (i == j)*i + sin({a}[i]*{a}[j])/n/4; w[k], U[i,k] := eigh(G[i,j]); {b}[i] := U[i,k]^2*w[k]/n",
]
_RANGES = [
    "range({m})", "range(T)", "range(1, T)", "reversed(range(T))", "range({m}, 0, -2)",
    "range(0, size(X, 0) - 2, 3)", "reversed(range(1, {m}, 2))", "range(T)",
]  # fmt: skip
_INNER_RANGES = [
    "range({outer})",
    "range({outer} + 1, 5)",
    "range(2)",
    "reversed(range(3))",
    "range({outer} % 3)",
]
_OPENING = """u[i] := x[i]; v[i] := y[i]; s := {s}; count := 0
M[i,j] := W[j,i]; H[k,i] := X[k,i]/2; D[k,l] := X[k,0]*X[l,0]; R[k,i] := X[k,i]
"""
_CLOSING = (
    "total := sum[k,i](sin(H[k,i])) + sum[k,l](D[k,l]) + sum[i,j](M[i,j]*W[i,j]) + sum[i,j](R[i,j]) + s"
)


@dataclass
class _Loop:
    variable: str
    steps: str
    body: list


@dataclass
class LoopCase:
    text: str
    unrolled: str
    inputs: dict
    names: list
    cotangent: tuple = ()

    def derived(self):
        program = tc.derive(self.text, wrt=self.names, complex=np.iscomplexobj(self.inputs["x"]))
        return program, self.inputs | dict(
            zip(program.inputs[len(self.inputs) :], self.cotangent, strict=True)
        )

    def by_name(self, gradients):
        return dict(zip(self.names, gradients, strict=True))


def _items(random, templates, variables, depth):
    items = []
    for _ in range(random.integers(1, 5)):
        if depth < 3 and random.random() < (0.25 if depth == 1 else 0.1):
            items.append(_loop(random, templates, variables))
            continue
        template = templates[random.integers(len(templates))]
        a, b = random.permutation(["u", "v"])
        t, r = random.choice(variables, 2)
        pair = (template, template) if isinstance(template, str) else template
        items.append([each.format(a=a, b=b, t=f"<{t}>", r=f"<{r}>") for each in pair])
    if random.random() < 0.15:
        items.insert(
            random.integers(len(items) + 1),
            f"abs(X[<{variables[-1]}>,0] + u[0]) > {random.uniform(0.3, 1.3):.2f}",
        )
    return items


def _loop(random, templates, outer):
    variable = "tqe"[len(outer)]
    steps = random.choice(_INNER_RANGES if outer else _RANGES).format(
        m=random.integers(STEPS), outer=f"<{outer[-1:] and outer[-1]}>"
    )
    return _Loop(variable, steps, _items(random, templates, [*outer, variable], len(outer) + 1))


def _looped(items, indentation=""):
    for item in items:
        if isinstance(item, _Loop):
            yield f"{indentation}for {item.variable} in {item.steps}:"
            yield from _looped(item.body, indentation + "    ")
        else:
            yield indentation + (f"if {item}: break" if isinstance(item, str) else item[0])


def _write_out(items, values, lines, holds, rows):
    """Add the statements to `lines`, and say whether a `break` was taken."""

    def filled(text):
        return re.sub(r"<(\w)>", lambda found: str(values[found[1]]), text)

    for item in items:
        if isinstance(item, _Loop):
            for value in eval(filled(item.steps).replace("size(X, 0)", str(STEPS + 2)), {"T": rows}):
                if _write_out(item.body, values | {item.variable: value}, lines, holds, rows):
                    break
        elif not isinstance(item, str):
            lines.append(filled(item[1]))
        elif holds(filled(item)):
            return True
    return False


def generate(seed, width=None):
    random = np.random.default_rng([16, seed])
    n, is_complex = width or int(random.choice([1, 2, 3, 3, 5, 9, 19, 70])), random.random() < 0.15

    def sample(*shape):
        return random.uniform(-1, 1, shape) + (0.2j * random.uniform(-1, 1, shape) if is_complex else 0)

    rows = STEPS + 2
    floats = {
        "x": sample(n),
        "y": sample(n),
        "X": sample(rows, n),
        "W": np.asfortranarray(sample(n, n)),
        "A": sample(rows, n, n),
    }
    whole = {
        "I": random.integers(rows, size=rows),
        "J": random.integers(n, size=(rows, n)),
        "n": n,
        "T": int(random.integers(STEPS + 1)),
    }
    inputs = floats | whole
    templates = _SMOOTH + _REAL * (not is_complex)
    while True:
        loops = [_loop(random, templates, []) for _ in range(random.choice([1, 1, 2]))]
        # No shape may depend on where a loop stops, and R is transposed.
        if not all(words in "".join(_looped(loops)) for words in ("break", "R[i,j] := sin")):
            break
    given = f"given {', '.join(inputs)}\n"
    opening = _OPENING.format(s=random.choice(["0", "0.5", "x[0]"])) + "K[0,i] := y[i]"
    body = re.sub(r"<(\w)>", r"\1", "\n".join(_looped(loops)))
    # How long the table grows is tested elsewhere. Here only its entries count.
    lines = [given + opening + f"; K[k in range({rows}),i] := K[k,i]"]

    def holds(condition):
        return tc.contract("\n".join([*lines, f"stop := {condition}", "return stop"]), inputs)

    _write_out(loops, {}, lines, holds, inputs["T"])
    closing = (
        "\n" + _CLOSING + " + sum[k,i](K[k,i]*(k + 1))\nreturn total, u" + random.choice(["", ", H", ", v"])
    )
    case = LoopCase(
        given + DEFINITIONS + opening + "\n" + body + closing,
        "\n".join(lines) + closing,
        inputs,
        list(floats),
    )
    case.cotangent = tuple([sample(*np.shape(each)) for each in tc.contract(case.unrolled, inputs)])
    return case

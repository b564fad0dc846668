"""GPT-2's forward pass and loss as one program, checked against the transformers library.

It needs `pip install torch transformers`, and downloads distilgpt2 (350 MB) unless it is given another model.
"""

import argparse
from collections.abc import Mapping

import torch

import tensorcalc as tc

GPT2 = tc.compile("""
gelu(x) := 0.5*x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))

def normed(x, gain, shift):
    (mean) centre[t] := x[t,d]
    (mean) variance[t] := (x[t,d] - centre[t])^2
    y[t,d] := (x[t,d] - centre[t])/sqrt(variance[t] + 1e-5)*gain[d] + shift[d]
    return y

x[t,d] := words[tokens[t],d] + places[t,d]  (t in range(size(tokens, 0)))
for l in range(size(mix, 0)):
    a := normed(x, gain1[l,...], shift1[l,...])
    z[t,p,h,e] := sum[d](a[t,d]*split[l,d,p,h,e]) + split_bias[l,p,h,e]
    S[h,t,s] := where(s <= t, sum[e](z[t,0,h,e]*z[s,1,h,e])/sqrt(size(mix, 2)), -inf)
    o[t,h,e] := softmax[s](S[h,t,s])*z[s,2,h,e]
    x[t,d] := x[t,d] + sum[h,e](o[t,h,e]*mix[l,h,e,d]) + mix_bias[l,d]
    b := normed(x, gain2[l,...], shift2[l,...])
    u[t,f] := gelu(sum[d](b[t,d]*up[l,d,f]) + up_bias[l,f])
    x[t,d] := x[t,d] + sum[f](u[t,f]*down[l,f,d]) + down_bias[l,d]
y := normed(x, gain, shift)
logits[t,v] := y[t,d]*words[v,d]
surprise[t] := logsumexp[v](logits[t,v]) - logits[t,tokens[t+1]]
loss := mean[t](surprise[t])
return logits, loss
""")

#: Our names for the weights of transformers.
SHARED = {"words": "wte.weight", "places": "wpe.weight", "gain": "ln_f.weight", "shift": "ln_f.bias"}
NORMS = {
    f"{ours}{n}": f"ln_{n}.{theirs}"
    for n in (1, 2)
    for ours, theirs in [("gain", "weight"), ("shift", "bias")]
}
LINEAR = {"split": "attn.c_attn", "mix": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}


def stacked(weights: Mapping[str, torch.Tensor], layers: int, heads: int) -> dict[str, torch.Tensor]:
    """The program's inputs: the weights of all layers along a first axis, and an axis for the heads."""
    names = NORMS | {ours: f"{theirs}.weight" for ours, theirs in LINEAR.items()}
    names |= {f"{ours}_bias": f"{theirs}.bias" for ours, theirs in LINEAR.items()}
    own = {
        ours: torch.stack([weights[f"h.{n}.{theirs}"] for n in range(layers)])
        for ours, theirs in names.items()
    }
    own |= {name: own[name].unflatten(-1, (3, heads, -1)) for name in ("split", "split_bias")}
    own["mix"] = own["mix"].unflatten(1, (heads, -1))
    return own | {ours: weights[theirs] for ours, theirs in SHARED.items()}


def main() -> None:
    from transformers import AutoTokenizer, GPT2LMHeadModel

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--text", default="The quick brown fox jumps over the lazy dog. The quick brown")
    options = parser.parse_args()
    model, tokenizer = (
        GPT2LMHeadModel.from_pretrained(options.model),
        AutoTokenizer.from_pretrained(options.model),
    )
    tokens, weights = torch.tensor(tokenizer.encode(options.text)), dict(model.transformer.named_parameters())

    logits, loss = GPT2(tokens=tokens, **stacked(weights, model.config.n_layer, model.config.n_head))
    theirs = model(tokens[None], labels=tokens[None])
    gradients = [torch.autograd.grad(each, list(weights.values())) for each in (loss, theirs.loss)]

    def error(found: torch.Tensor, expected: torch.Tensor) -> float:
        return ((found - expected).abs().max() / expected.abs().max()).item()

    print(f"Next word: {tokenizer.decode(logits[-1].argmax())}")
    print(f"Loss: {loss.item():.5f}")
    print(f"Loss by transformers: {theirs.loss.item():.5f}")
    print(f"Relative error of the logits: {error(logits, theirs.logits[0]):.1e}")
    print(f"Largest relative error of a gradient: {max(map(error, *gradients)):.1e}")


if __name__ == "__main__":
    main()

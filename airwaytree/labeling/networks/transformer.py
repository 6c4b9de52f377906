"""A small transformer over the branches of a tree, with its gradient, in NumPy.

Every branch attends to every other. How two branches are related (parent, sibling, cousin) adds a learned bias to
their attention, which is all that the network is told of the topology.
"""

from collections.abc import Callable

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.sketch import KINSHIP_STEPS

Weights = dict[str, Floats]
Backward = Callable[[Floats], Floats]  # takes the loss's gradient at a layer's output, gives that at its input

WIDTH, LAYERS, HEADS = 64, 3, 4
_KINSHIP_GAIN = 5  # lets the biases move as fast as the attention scores that they are added to


def initial_weights(inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    shapes = {"input": (inputs, WIDTH), "output": (WIDTH, outputs)}
    up, down = np.divmod(np.arange(KINSHIP_STEPS**2), KINSHIP_STEPS)
    # The heads start out looking at ancestors, at descendants, at cousins and at everything.
    looks = -np.array([0.5 * up + 3 * down, 3 * up + 0.5 * down, 1.5 * up + 0.3 * down, 0.2 * (up + down)])
    weights = {}
    for layer in range(LAYERS):
        shapes[f"{layer}.attend"] = (WIDTH, 3 * WIDTH)
        shapes[f"{layer}.mix"] = (2 * WIDTH, 2 * WIDTH)
        shapes[f"{layer}.update"] = (2 * WIDTH, WIDTH)
        weights[f"{layer}.kinship"] = looks / _KINSHIP_GAIN
    for name, (rows, columns) in shapes.items():
        weights[name] = rng.uniform(-1, 1, (rows + 1, columns)) / np.sqrt(rows)  # the last row is the bias
    return {name: values.astype(np.float32) for name, values in weights.items()}


def predict(weights: Weights, features: Floats, kinship: Indices) -> Floats:
    """(views, B, outputs) from features (views, B, inputs), each view being the same tree seen differently."""
    return forward(weights, features, kinship)[0]


def forward(weights: Weights, features: Floats, kinship: Indices) -> tuple[Floats, Callable[[Floats], Weights]]:
    """The outputs, and a function from the loss's gradient at the outputs to its gradient at the weights."""
    gradients: Weights = {}

    def dense(name: str, x: Floats, rectify: bool = False) -> tuple[Floats, Backward]:
        rows, matrix = x.reshape(-1, x.shape[-1]), weights[name]
        y = rows @ matrix[:-1] + matrix[-1]
        if rectify:
            np.maximum(y, 0, out=y)

        def backward(dy: Floats) -> Floats:
            dy = dy.reshape(y.shape) * (y > 0) if rectify else dy.reshape(y.shape)
            gradients[name] = np.vstack([rows.T @ dy, dy.sum(axis=0)])
            return (dy @ matrix[:-1].T).reshape(x.shape)

        return y.reshape(*x.shape[:-1], -1), backward

    def layer(index: int, x: Floats) -> tuple[Floats, Backward]:
        normal, back_normal = _normalise(x)
        packed, back_attend = dense(f"{index}.attend", normal)
        heard, back_attention = _attention(packed, _KINSHIP_GAIN * weights[f"{index}.kinship"], kinship)
        mixed, back_mix = dense(f"{index}.mix", np.concatenate([normal, heard], axis=-1), rectify=True)
        update, back_update = dense(f"{index}.update", mixed)

        def backward(dy: Floats) -> Floats:
            d_normal, d_heard = np.split(back_mix(back_update(dy)), 2, axis=-1)
            d_packed, d_bias = back_attention(d_heard)
            gradients[f"{index}.kinship"] = _KINSHIP_GAIN * d_bias
            return dy + back_normal(d_normal + back_attend(d_packed))

        return x + update, backward

    x, back_input = dense("input", features.astype(weights["input"].dtype, copy=False), rectify=True)
    tape = [back_input]
    for index in range(LAYERS):
        x, back_layer = layer(index, x)
        tape.append(back_layer)
    x, back_last = _normalise(x)
    outputs, back_output = dense("output", x)

    def gradient(d_outputs: Floats) -> Weights:
        dy = d_outputs.astype(outputs.dtype, copy=False)
        for backward in reversed([*tape, back_last, back_output]):
            dy = backward(dy)
        return gradients

    return outputs, gradient


def softmax(scores: Floats) -> Floats:
    shares = scores - scores.max(axis=-1, keepdims=True)
    np.exp(np.maximum(shares, -30, out=shares), out=shares)  # smaller numbers would be denormal, and very slow
    shares /= _row_dot(shares, np.ones(1, shares.dtype))
    return shares


def _row_dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)[..., None]


def _normalise(x: Floats) -> tuple[Floats, Backward]:
    size = np.sqrt(_row_dot(x, x) / WIDTH + 1e-5)
    y = x / size
    return y, lambda dy: (dy - y * (_row_dot(dy, y) / WIDTH)) / size


def _attention(
    packed: Floats, bias: Floats, kinship: Indices
) -> tuple[Floats, Callable[[Floats], tuple[Floats, Floats]]]:
    """What each branch hears from the others, given their queries, keys and values side by side."""
    views, branches, _ = packed.shape
    scale = (WIDTH // HEADS) ** -0.5
    queries, keys, values = packed.reshape(views, branches, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    scores = (scale * queries) @ keys.swapaxes(-1, -2)
    scores += np.take(bias, kinship, axis=1, mode="clip")
    shares = softmax(scores)  # (views, heads, B, B)
    heard = shares @ values

    def backward(dy: Floats) -> tuple[Floats, Floats]:
        d_heard = dy.reshape(views, branches, HEADS, -1).swapaxes(1, 2)
        d_scores = d_heard @ values.swapaxes(-1, -2)
        d_scores -= _row_dot(d_heard, heard)
        d_scores *= shares
        d_queries, d_keys = scale * (d_scores @ keys), scale * (d_scores.swapaxes(-1, -2) @ queries)
        d_packed = np.stack([d_queries, d_keys, shares.swapaxes(-1, -2) @ d_heard]).transpose(1, 3, 0, 2, 4)
        d_bias = [np.bincount(kinship.ravel(), head.ravel(), KINSHIP_STEPS**2) for head in d_scores.sum(axis=0)]
        return d_packed.reshape(packed.shape), np.array(d_bias, dtype=bias.dtype)

    return heard.swapaxes(1, 2).reshape(views, branches, WIDTH), backward

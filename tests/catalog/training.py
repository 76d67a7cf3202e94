"""One step of a plain model on what a page's lines give."""

import math

import numpy as np

_CLASSES = 50


def assert_trains(code):
    """Gives the batch that it trained on, and the names that the code has set."""
    exec(code, scope := {})
    step = _keras if "ds" in scope else _torch if "torch" in code else _jax
    x, y = next(iter(scope["ds"]))[:2] if "ds" in scope else (scope["x"], scope["y"])
    x, y = np.asarray(x), np.asarray(y)
    assert x.dtype == np.float32 and np.abs(x).max() < 1000, code
    shape = y.shape[1:] if y.dtype.kind == "f" else (*y.shape[1:], _CLASSES)
    loss, change = step(scope, shape, y.dtype.kind != "f")
    assert np.isfinite([loss, change]).all() and (change > 0 or not x.any()), code
    return x, y, scope


def _keras(scope, shape, has_classes):
    import keras

    # Through a narrow layer, or a large array would need too many weights.
    layers = [
        keras.layers.Reshape((-1,)),
        keras.layers.Dense(2),
        keras.layers.Dense(math.prod(shape), kernel_initializer="zeros"),  # so any weight moved
    ]
    model = keras.Sequential([*layers, keras.layers.Reshape(shape)] if shape else layers)
    crossed = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", crossed if has_classes else "mse", jit_compile=False)
    (loss,) = model.fit(scope["ds"], steps_per_epoch=1, shuffle=False, verbose=0).history["loss"]
    return loss, max(np.abs(one.numpy()).max() for one in layers[-1].weights)


def _torch(scope, shape, has_classes):
    import torch

    x, y = scope["x"].reshape(len(scope["x"]), -1), scope["y"]
    model = torch.nn.Sequential(
        torch.nn.Linear(x.shape[1], 2), torch.nn.Linear(2, math.prod(shape))
    )
    out, losses = model(x).reshape(-1, *shape), torch.nn.functional
    loss = losses.cross_entropy(out.movedim(-1, 1), y) if has_classes else losses.mse_loss(out, y)
    before = model[1].weight.detach().clone()
    loss.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return loss.item(), (model[1].weight - before).abs().max().item()


def _jax(scope, shape, has_classes):
    import jax
    import jax.numpy as jnp

    def loss(weights, x, y):
        first, second = weights
        out = (x.reshape(len(x), -1) @ first @ second).reshape(-1, *shape)
        if has_classes:
            return -jnp.take_along_axis(jax.nn.log_softmax(out), y[..., None], -1).mean()
        return ((out - y) ** 2).mean()

    random, x = np.random.default_rng(0), scope["x"]
    sizes = (math.prod(x.shape[1:]), 2), (2, math.prod(shape))
    weights = [random.normal(0, 0.01, size).astype("f4") for size in sizes]
    value, slopes = jax.jit(jax.value_and_grad(loss))(weights, x, scope["y"])
    return float(value), np.abs(slopes[1]).max()

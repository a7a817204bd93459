"""Deep models on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's dataset-fashion-mnist.

The defaults were chosen on the training images alone. The peer needs PyTorch.
"""

import gzip
import lzma
import os
import time
from pathlib import Path

import numpy as np
from timing import Table, in_new_process

import yudo

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PICTURES = Path(__file__).parents[1] / "docs" / "images"


def _images(part):
    content = gzip.decompress((FOLDER / f"{part}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)


def _pytorch():
    import torch
    from torch import nn

    torch.manual_seed(0)
    train, test = (torch.tensor(_images(part).reshape(-1, 784) > 127).float() for part in ("train", "t10k"))
    began = time.perf_counter()
    encoder = nn.Sequential(nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 40))
    decoder = nn.Sequential(nn.Linear(20, 400), nn.ReLU(), nn.Linear(400, 784))

    def elbo(x):
        mean, log_variance = encoder(x).chunk(2, dim=1)
        logits = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        kl = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return -nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum") - kl

    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3)
    for _ in range(10):
        for rows in torch.randperm(len(train)).split(128):
            optimiser.zero_grad()
            (-elbo(train[rows])).backward()
            optimiser.step()
    seconds = time.perf_counter() - began
    with torch.no_grad():
        return seconds, float(np.mean([elbo(test) for _ in range(8)])) / len(test)


def _ours(model):
    import yudo._deep.training  # The peer's imports are not timed either.

    train, began = _images("train") > 127, time.perf_counter()
    fit = yudo.fit(model, train)
    return time.perf_counter() - began, fit.score(_images("t10k") > 127, kind="elbo", samples=8).mean()


def vae_race():
    table, (theirs, goal) = Table("Time to the test ELBO of 10 epochs in PyTorch"), in_new_process(_pytorch)
    for hidden in (400, None):
        for epochs in (1.5, 2, 2.5, 3, 3.5, 4, 5):
            ours, reached = in_new_process(_ours, model := yudo.VAE(20, hidden=hidden, epochs=epochs))
            if reached >= goal:
                break
        table.row(f"{model}, to {goal:.1f} nats", ours, theirs, reached - goal)


def _sheet(images, name):
    from PIL import Image

    grid = np.pad(images.reshape(5, 16, 28, 28), ((0, 0), (0, 0), (1, 1), (1, 1))).swapaxes(1, 2).reshape(150, 480)
    PICTURES.mkdir(exist_ok=True)
    Image.fromarray(255 - grid.astype(np.uint8)).resize((960, 300), Image.Resampling.NEAREST).save(PICTURES / name)


def vae_likelihood():
    fit, rng = yudo.fit(yudo.VAE(40, seconds=600), _images("train") / np.float32(255)), np.random.default_rng(0)
    test = rng.random((10_000, 28, 28)) < _images("t10k") / 255
    _sheet(255 * fit.decode(rng.normal(size=(80, 40))), "vae.png")
    print(f"\n{fit}\n\nTest NLL by 1,000 draws: {-fit.score(test, samples=1000).mean():.2f} nats", flush=True)


def diffusion_bound():
    fit, test = yudo.fit(yudo.Diffusion(seconds=600), _images("train")), _images("t10k")
    _sheet(fit.sample(80, seed=0), "diffusion.png")
    bits, xz = -fit.score(test, samples=4) / 784 / np.log(2), len(lzma.compress(test.tobytes())) * 8 / test.size
    print(f"\n{fit}\n\nTest bound: {bits.mean():.3f} ± {bits.std() / 100:.3f} bits/dim; xz needs {xz:.2f}", flush=True)


SECTIONS = [vae_race, vae_likelihood, diffusion_bound]

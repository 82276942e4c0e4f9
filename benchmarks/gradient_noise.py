"""How noisy one update of `transformer_base` is at WMT's size, as a single bucket and as eight.

    python benchmarks/gradient_noise.py RUN

RUN is a translation run, whose model and training corpus are used. The corpus's lengths are repeated to 4.5 million
pairs, so that the updates have WMT's few shapes each. Noise is the mean squared distance of an update's gradient from
the whole corpus's. It is reported as the number of randomly drawn target tokens that would be as noisy.

Repeated sentences would add noise that WMT lacks, so it is measured in two parts. One comes from the update's
shapes: the product of the deviations of two halves that share no sentence. The other is that of drawing as many
tokens at random.
"""

import argparse

import numpy as np

import zoo
from readers.translation.buckets import Buckets, MixedBuckets

WMT_PAIRS = 4_500_000
BATCH_TOKENS = 32768
BUCKET_TOKENS = 4096
HALF_ROWS = 128
NUM_DRAWS = 50


class Gradients:
    def __init__(self, run: zoo.Run) -> None:
        from zoo.data import training_data
        from zoo.runtime.console import Console

        self._task = run.task
        self._model = run.model
        with training_data(run.config, Console(quiet=True)) as data:
            self.pairs = data.splits["train"].dataset
        self.lengths = self.pairs.lengths()

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        """Of the mean loss of a token, without dropout."""
        from zoo import kernels
        from zoo.runtime.upload import to_tensor
        from zoo.task import Inputs

        parameters = [parameter for parameter in self._model.parameters() if not parameter.stop_gradient]
        ascending = indices[np.argsort(self.lengths[indices].max(axis=1))]
        for part in np.array_split(ascending, -(-len(indices) // HALF_ROWS)):
            batch = self.pairs.collate([self.pairs.load(index, None) for index in part])
            with kernels.tuned(self._model):
                self._task.architecture.loss(self._model, Inputs(batch, to_tensor))["cross_entropy"].backward()
        gradient = np.concatenate([parameter.grad.numpy().ravel() for parameter in parameters])
        self._model.clear_gradients()
        return gradient.astype(np.float64) / self.tokens(indices)

    def tokens(self, indices: np.ndarray) -> int:
        return int(self.lengths[indices, 1].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--updates", type=int, default=200)
    args = parser.parse_args()
    gradients = Gradients(zoo.load(args.run, quiet=True))
    rng = np.random.default_rng(0)
    size = len(gradients.lengths)
    # Each half is held to its own half of the corpus, whose deviations from the whole would cancel each other.
    means = [gradients(np.arange(parity, size, 2)) for parity in (0, 1)]
    whole = (means[0] + means[1]) / 2
    draws = [rng.integers(size, size=HALF_ROWS) for _ in range(NUM_DRAWS)]
    variance = np.mean([np.square(gradients(draw) - whole).sum() * gradients.tokens(draw) for draw in draws])
    lengths = gradients.lengths[np.arange(WMT_PAIRS) % size]
    orders = {
        "One bucket": Buckets(lengths, BATCH_TOKENS, 0),
        "Eight buckets": MixedBuckets(lengths, BATCH_TOKENS, BUCKET_TOKENS, 0),
    }
    print("| Update | Of one shape | Target tokens | As noisy as so many random tokens (95%) |\n|---|--:|--:|--:|")
    for name, order in orders.items():
        updates = [order.indices(0, step) % size for step in range(len(order))]
        alike = np.mean([not np.ptp(gradients.lengths[update], axis=0).any() for update in updates])
        tokens = np.mean([gradients.tokens(update) for update in updates])
        products = []
        for update in updates[: args.updates]:
            halves = [rng.permutation(update[update % 2 == parity])[:HALF_ROWS] for parity in (0, 1)]
            if all(map(len, halves)):
                products.append((gradients(halves[0]) - means[0]) @ (gradients(halves[1]) - means[1]))
        resampled = rng.choice(products, (2000, len(products))).mean(axis=1)
        high, middle, low = variance / (np.percentile(resampled, [2.5, 50, 97.5]) + variance / tokens)
        print(f"| {name} | {alike:.0%} | {tokens:,.0f} | {middle:,.0f} ({low:,.0f} to {high:,.0f}) |", flush=True)


if __name__ == "__main__":
    main()

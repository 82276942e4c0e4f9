"""The seq2seq against its original, which runs on Paddle 1.8.5 in another interpreter (Python 3.7).

    python -m benchmarks.seq2seq_parity OLD_PYTHON models/PaddleNLP/seq2seq/seq2seq

Both get the same random weights at the recipe's full size, and one padded batch. Dropout is off.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np

WIDTH = 512
NUM_LAYERS = 2
VOCABULARIES = (17_191, 7_709)
LENGTHS = ((9, 12), (1, 5), (20, 17), (6, 1))  # of each pair's sides


def padded_batch() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    batch = {}
    for name, size, lengths in zip(("source", "target"), VOCABULARIES, np.array(LENGTHS).T):  # noqa: B905
        ids = rng.integers(1, size, (len(lengths), lengths.max()))
        batch[name] = ids * (np.arange(lengths.max()) < lengths[:, None])
    return {**batch, "prefix": np.pad(batch["target"][:, :-1], ((0, 0), (1, 0)))}


def run_original(folder: str, out: str) -> None:
    """Saves the loss, then the weights and then their gradients, in the order in which the model makes them."""
    sys.path.insert(0, folder)
    from attention_model import AttentionModel
    from paddle import fluid

    loss = AttentionModel(WIDTH, *VOCABULARIES, len(LENGTHS), NUM_LAYERS, dropout=0.0).build_graph()
    gradients = {weight.name: gradient for weight, gradient in fluid.backward.append_backward(loss)}
    parameters = fluid.default_main_program().global_block().all_parameters()
    rng = np.random.default_rng(1)
    weights = [rng.uniform(-0.1, 0.1, one.shape).astype(np.float32) for one in parameters]
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    for index, parameter in enumerate(parameters):
        fluid.global_scope().find_var(parameter.name).get_tensor().set(weights[index], fluid.CPUPlace())
    batch = padded_batch()
    lengths = np.array(LENGTHS, np.int32).T.copy()
    feed = {"src": batch["source"], "tar": batch["prefix"], "label": batch["target"][:, :, None]}
    feed.update(src_sequence_length=lengths[0], tar_sequence_length=lengths[1])
    found = executor.run(feed=feed, fetch_list=[loss, *(gradients[one.name] for one in parameters)])
    np.savez(out, found[0], *weights, *found[1:])


def in_our_terms(arrays: list[np.ndarray], forget_bias: float) -> dict[str, np.ndarray]:
    """The original's gates are input, candidate, forget and output, and it adds `forget_bias` at each step."""
    source, target, *cells, memory, combine, output = arrays
    converted = {
        "source_embedding.weight": source,
        "target_embedding.weight": target,
        "encoder.memory.weight": memory,
        "decoder.step.combine.weight": combine,
        "output.weight": output.T,
    }
    order = np.arange(4 * WIDTH).reshape(4, WIDTH)[[0, 2, 1, 3]].ravel()
    weights = [weight[:, order] for weight in cells[::2]]
    biases = [bias[order] + np.repeat(np.float32([0, forget_bias, 0, 0]), WIDTH) for bias in cells[1::2]]
    converted["decoder.token_gates.weight"] = weights[NUM_LAYERS][:WIDTH]
    for n in range(NUM_LAYERS):
        converted[f"encoder.layers.{n}.input_weight"] = weights[n][:WIDTH].T
        converted[f"encoder.layers.{n}.hidden_weight"] = weights[n][WIDTH:].T
        converted[f"encoder.layers.{n}.bias"] = biases[n]
        converted[f"decoder.step.cells.gates.{n}.weight"] = weights[NUM_LAYERS + n][-2 * WIDTH :]
        converted[f"decoder.step.cells.gates.{n}.bias"] = biases[NUM_LAYERS + n]
    return converted


def compare(expected_loss: float, weights: list[np.ndarray], gradients: list[np.ndarray]) -> None:
    import paddle

    from zoo import kernels
    from zoo.architecture import Inputs
    from zoo.config import load_config
    from zoo.engine.passes import weighted_losses
    from zoo.nlp.translation.task import Translation
    from zoo.runs.weights import count_parameters

    config = load_config("seq2seq", ["model.dropout=0"])
    task = Translation(config, Translation.reference_description(config))
    model = task.build_model()
    print(f"Parameters: {sum(weight.size for weight in weights):,} there, and {count_parameters(model):,} here")
    converted = in_our_terms(weights, forget_bias=1)
    for name, parameter in model.named_parameters():
        parameter.set_value(np.ascontiguousarray(converted[name]))
    expected = in_our_terms(gradients, forget_bias=0)
    batch = padded_batch()
    for label, context in (("Paddle's operators", nullcontext()), ("The fast paths", kernels.tuned(model))):
        model.clear_gradients()
        with context:
            (loss,) = weighted_losses(task, model, Inputs(batch, paddle.to_tensor), task.loss_weights(batch)).values()
            loss.backward()
        worst = max(
            np.abs(parameter.grad.numpy() - expected[name]).max() / np.abs(expected[name]).max()
            for name, parameter in model.named_parameters()
        )
        print(f"{label}: the loss differs by {abs(loss.item() / expected_loss - 1):.1e}, a gradient by {worst:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter with Paddle 1.8.5")
    parser.add_argument("folder", help="the original's code")
    parser.add_argument("--save", help="only run the original, in this interpreter, and save its results here")
    arguments = parser.parse_args()
    if arguments.save:
        run_original(arguments.folder, arguments.save)
        return
    with tempfile.TemporaryDirectory() as temporary:
        file = Path(temporary, "original.npz")
        subprocess.run([arguments.python, __file__, arguments.python, arguments.folder, "--save", file], check=True)
        with np.load(file) as saved:
            loss, *arrays = saved.values()
    compare(loss.item(), arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :])


if __name__ == "__main__":
    main()

"""The `model` keys of the two LSTMs, and the `generate` keys of the language model."""

import collections

import numpy as np
import paddle
import pytest
from paddle import nn

from tests.settings.probes import demo, dropouts, inputs_of, layers_of


@pytest.mark.parametrize("config", ["lstm_ptb", "lstm_series"])
def test_the_number_and_width_of_the_layers(config):
    _, model = demo(config, "model.hidden=6", "model.num_layers=3")
    recurrent = [weight.shape for path, weight in model.named_parameters() if "weight_hh" in path]
    assert recurrent == [[4 * 6, 6]] * 3


@pytest.mark.parametrize(("config", "count"), [("lstm_ptb", 3 + 1), ("lstm_series", 3)])
def test_dropout_is_on_each_layers_output_and_on_an_embedding(config, count):
    task, model = demo(config, "model.hidden=6", "model.num_layers=3", "model.dropout=0.3", "data.window=5")
    assert dropouts(task, model) == [(0.3, [5, 2, 6])] * count


def test_weights_start_uniform_within_the_scale():
    _, model = demo("lstm_ptb", "model.init_scale=2")
    for path, weight in model.named_parameters():
        if weight.ndim == 2:
            assert weight.abs().max().item() == pytest.approx(2, rel=0.01), path
            assert weight.std().item() == pytest.approx(2 / 3**0.5, rel=0.05), path


def generated(odds, *settings):
    """How often each token is drawn by a model that always gives these odds."""
    task, model = demo("lstm_ptb", "model.hidden=2", "model.num_layers=1", *settings)
    output = layers_of(model, nn.Linear)[-1]
    logits = [np.log(odds.get(token, 1e-30)) for token in task.description.vocabulary]
    output.weight.set_value(paddle.zeros_like(output.weight))
    output.bias.set_value(np.array(logits, np.float32))
    model.eval()
    prompts = task.read_inputs(["1"])
    (prediction,) = task.predict(model, inputs_of(prompts.collate([prompts.load(0, np.random.default_rng(0))])))
    return collections.Counter(task.report(prediction)["text"].split())


@pytest.mark.parametrize(
    ("setting", "shares"),
    [
        ("generate.temperature=0.5", {"1": 9 / 14, "2": 4 / 14, "3": 1 / 14}),
        ("generate.temperature=0", {"1": 1}),
        ("generate.top_k=2", {"1": 3 / 5, "2": 2 / 5}),
        ("generate.allow_unknown=true", {"1": 0.3, "2": 0.2, "3": 0.1, "<unk>": 0.4}),
    ],
)
def test_tokens_are_drawn_in_their_shares(setting, shares):
    counts = generated({"1": 3, "2": 2, "3": 1, "<unk>": 4}, "generate.length=300", setting)
    assert counts.total() == 300
    assert {token: count / 300 for token, count in counts.items()} == pytest.approx(shares, abs=0.07)

"""BERT, ERNIE and XLNet against transformers, through the files that it saves."""

import numpy as np
import paddle
import pytest

import zoo
from readers.subwords.files import WORDPIECE_SPECIALS
from tests.nlp.encoders.gradients import assert_same_gradients
from tests.support import make_task, relative_error
from zoo.engine import tuning
from zoo.runs.weights import count_parameters

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"vocab_size": 50, "num_labels": 3, "initializer_range": 0.3}
BERT = {**SIZES, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20}
XLNET = {**SIZES, "d_model": 24, "n_layer": 2, "n_head": 3, "d_inner": 20}
CASES = {
    "bert": ("bert", "Bert", BERT),
    "google's gelu": ("bert", "Bert", {**BERT, "hidden_act": "gelu_new", "layer_norm_eps": 1e-3}),
    "ernie 1.0": ("ernie", "Ernie", {**BERT, "hidden_act": "relu", "max_position_embeddings": 513}),
    "ernie 3.0": ("ernie", "Ernie", {**BERT, "use_task_id": True, "task_type_vocab_size": 16, "type_vocab_size": 4}),
    "xlnet": ("xlnet", "XLNet", XLNET),
    "xlnet with relu": ("xlnet", "XLNet", {**XLNET, "ff_activation": "relu", "layer_norm_eps": 1e-3}),
}


def saved_by_transformers(kind, settings, folder):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**settings)
    theirs = getattr(transformers, f"{kind}ForSequenceClassification")(config).eval()
    for parameter in theirs.parameters():
        if parameter.ndim == 1:  # biases start at 0 and gains at 1, which would hide a mix-up
            parameter.data += 0.3 * torch.randn_like(parameter)
    theirs.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join([*WORDPIECE_SPECIALS, *"abcdef"]))
    return theirs


def random_inputs(lengths, num_segments):
    rng = np.random.default_rng(0)
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    segments = np.sort(rng.integers(num_segments, size=mask.shape))
    return rng.integers(6, 50, mask.shape) * mask, segments * mask, mask


def padded_on_the_left(array, lengths):
    return np.stack([np.roll(row, len(row) - length) for row, length in zip(array, lengths, strict=True)])


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("case", "lengths"), [*((case, [9, 4, 7]) for case in CASES), ("bert", [1]), ("xlnet", [1])])
def test_logits_states_and_gradients_equal_transformers(case, lengths, fast, tmp_path):
    config, kind, settings = CASES[case]
    theirs = saved_by_transformers(kind, settings, tmp_path / "theirs")
    ours = zoo.create_model(config, tmp_path / "theirs", quiet=True)
    arrays = random_inputs(lengths, 3 if kind == "XLNet" else 2)
    given = [torch.tensor(padded_on_the_left(x, lengths) if kind == "XLNet" else x) for x in arrays]
    expected = theirs(given[0], token_type_ids=given[1], attention_mask=given[2], output_hidden_states=True)
    slopes = np.random.default_rng(1).standard_normal((len(lengths), 3), np.float32)
    (expected.logits * torch.tensor(slopes)).sum().backward()

    task = make_task(config, demo=True)
    with tuning.applied_to(ours, task, training=True, fast=fast):
        tensors = list(map(paddle.to_tensor, arrays))
        logits = ours(*tensors)
        (logits * paddle.to_tensor(slopes)).sum().backward()
        states = ours.backbone(*tensors).numpy()[arrays[2].ravel() > 0]
    assert relative_error(logits.numpy(), expected.logits.detach().numpy()) < 1e-5
    assert relative_error(states, expected.hidden_states[-1][given[2] > 0].detach().numpy()) < 1e-5

    assert_same_gradients(task, ours, theirs, tmp_path / "gradients")


LARGE = "model.layers=24 model.width=1024 model.heads=16 model.ffn_width=4096"
NANO = (
    "model.layers=4 model.width=312 model.ffn_width=1248 model.vocabulary_size=40000 model.positions=2048 "
    "model.segments=4 model.task_types=16"
)


@pytest.mark.parametrize(
    ("config", "overrides", "published"),
    [
        ("bert", "", 109_482_240),
        ("bert", LARGE, 335_141_888),
        ("ernie", "", 99_866_112),
        ("ernie", NANO, 17_912_232),
        ("xlnet", "", 116_718_336 - 768),  # less the one vector that only pretraining reads
    ],
)
def test_the_published_parameter_counts(config, overrides, published):
    with paddle.LazyGuard():
        model = make_task(config, *overrides.split()).build_model()
    pooler = 0 if config == "xlnet" else count_parameters(model.pooler)
    assert count_parameters(model.backbone) + pooler == published

"""The `model`, `loss`, `decode` and `metric` keys of translation."""

import numpy as np
import paddle
import pytest
import sacrebleu
from paddle import nn

import zoo
from readers.translation.tokenizers import END, PAD
from tests.settings.probes import demo, dropouts, inputs_of, inputs_seen, layers_of, losses, outline, shapes
from tests.support import make_task

CONFIG = "transformer_base"
SMALL = ["model.width=8", "model.ffn_width=12", "model.heads=2", "data.vocabulary_size=20", "data.max_length=5"]


def test_the_number_and_width_of_the_layers():
    model = outline(CONFIG, *SMALL, "model.encoder_layers=3", "model.decoder_layers=1")
    attention = [[8, 8]] * 4
    feed_forward = [[8, 12], [12, 8]]
    assert shapes(model.encoder, nn.Linear) == (attention + feed_forward) * 3
    assert shapes(model.decoder, nn.Linear) == attention * 2 + feed_forward


@pytest.mark.parametrize(("shared", "count"), [(True, 1), (False, 3)])
def test_embeddings_are_shared_or_not(shared, count):
    assert shapes(outline(CONFIG, *SMALL, f"model.share_embeddings={shared}"), nn.Embedding) == [[20, 8]] * count


@pytest.mark.parametrize(("key", "without"), [("attention_bias", {(8, 8)}), ("ffn_bias", {(8, 12), (12, 8)})])
def test_biases_are_left_out(key, without):
    linear = layers_of(outline(CONFIG, *SMALL, f"model.{key}=false"), nn.Linear)
    assert {tuple(layer.weight.shape) for layer in linear if layer.bias is None} == without
    assert not any(tuple(layer.weight.shape) in without for layer in linear if layer.bias is not None)


@pytest.mark.parametrize(("norm", "is_first", "num_norms"), [("pre", True, 2 * 2 + 2 * 3 + 2), ("post", False, 10)])
def test_the_norm_is_ahead_of_a_sub_layer_or_after_it(norm, is_first, num_norms):
    task, model = demo(CONFIG, *SMALL, f"model.norm={norm}")
    with inputs_seen(layers_of(model.encoder, nn.Linear)[0]) as seen:
        losses(task, model, task.synthetic_batch(5, training=True))
    assert np.allclose(seen[0].mean(axis=1), 0, atol=1e-5) == is_first
    assert len(layers_of(model, nn.LayerNorm)) == num_norms


@pytest.mark.parametrize(
    ("key", "shape", "count"),
    [
        ("dropout", [5, 8], 2 + 2 * 2 + 2 * 3),  # both embeddings, and each sub-layer
        ("attention_dropout", [1, 2, 5, 5], 2 + 2 * 2),  # [sentences, heads, queries, keys]
        ("ffn_dropout", [5, 12], 2 + 2),
    ],
)
def test_where_each_dropout_acts(key, shape, count):
    assert dropouts(*demo(CONFIG, *SMALL, f"model.{key}=0.3"), size=5) == [(0.3, shape)] * count


def speaking(odds, *settings):
    """A task, and a model that gives these odds by token id whatever it reads."""
    task, model = demo(CONFIG, *SMALL, *settings)
    table = np.zeros((20, 8), np.float32)
    table[:, 0] = np.log([odds.get(token, 1e-9) for token in range(20)])
    layers_of(model, nn.Embedding)[0].weight.set_value(table)
    last_norm = layers_of(model, nn.LayerNorm)[-1]
    last_norm.weight.set_value(paddle.zeros([8]))
    last_norm.bias.set_value(paddle.eye(8)[0])
    model.eval()
    return task, model


def test_label_smoothing_spreads_a_share_over_the_vocabulary():
    odds = {token: (token + 1) / 210 for token in range(20)}
    task, model = speaking(odds, "loss.label_smoothing=0.4")
    batch = task.synthetic_batch(5, training=True)
    surprises = -np.log(list(odds.values()))
    labels = batch["target"][batch["target"] != PAD]
    expected = (0.6 * surprises[labels] + 0.4 * surprises.mean()).sum()
    assert losses(task, model, batch)["cross_entropy"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "length", "score"),
    [
        ("beam_size=1 length_penalty=0 extra_length=3", 2 + 3, 5 * np.log(0.7)),
        ("beam_size=2 length_penalty=0 extra_length=3", 0, np.log(0.3)),
        ("beam_size=2 length_penalty=2 extra_length=3", 2 + 3, 5 * np.log(0.7) / ((5 + 5) / 6) ** 2),
    ],
)
def test_the_search_finds_what_its_settings_favour(settings, length, score):
    """Greedy search never ends, a wider one sees that ending at once is likelier, and the penalty outweighs that."""
    task, model = speaking({7: 0.7, END: 0.3}, *(f"decode.{setting}" for setting in settings.split()))
    sources = task.read_inputs(["9"])
    batch = sources.collate([sources.load(0, np.random.default_rng(0))])
    (prediction,) = task.predict(model, inputs_of(batch))
    assert prediction.text.split() == ["7"] * length
    assert prediction.score == pytest.approx(score, rel=1e-4)


@pytest.mark.parametrize("options", [{"tokenize": "char"}, {"tokenize": "13a", "lowercase": True}])
def test_bleu_is_sacrebleus_with_the_same_options(options, tmp_path):
    references = ["The cat sat on the mat, all day.", "A Dog ran to the old house at night."]
    translations = ["the cat sat on the Mat, all week.", "a dog ran to the old home at night."]
    sources = ["Die Katze sass.", "Ein Hund lief."]
    for name, lines in (("val.de", sources), ("val.en", references), ("found.txt", translations)):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    settings = {"data.source": "de", "data.target": "en"} | {f"metric.{key}": value for key, value in options.items()}
    scored = zoo.score(CONFIG, tmp_path / "found.txt", tmp_path, settings, quiet=True)
    assert scored["metrics"]["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu(translations, [references], **options).score
    )


@pytest.mark.parametrize(("per", "divisor"), [("token", 5), ("sentence", 2)])
def test_the_loss_is_divided_by_tokens_or_by_sentences(per, divisor):
    task = make_task(CONFIG, f"loss.per={per}")
    assert task.loss_weights({"target": np.array([[5, 6, END], [5, END, PAD]])}) == {"cross_entropy": divisor}


RECURRENT = ["model.hidden=6", "data.source_vocabulary_size=30", "data.vocabulary_size=20", "data.max_length=5"]


def test_the_number_and_width_of_the_lstm_layers():
    _, model = demo("seq2seq", *RECURRENT, "model.num_layers=3")
    assert [layer.hidden_weight.shape for layer in model.encoder.layers] == [[24, 6]] * 3
    assert shapes(model.decoder.step.cells, nn.Linear) == [[12, 24]] * 3


@pytest.mark.parametrize(("tied", "expected"), [(True, [[30, 6], [20, 6]]), (False, [[30, 6], [20, 6], [20, 6]])])
def test_the_output_is_tied_or_not(tied, expected):
    _, model = demo("seq2seq", *RECURRENT, f"model.tie_output={tied}")
    assert shapes(model, nn.Embedding) == expected
    assert (model.output_embedding is model.target_embedding.weight) == tied


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("dropout", [[5, 1, 6]] * 2 + [[1, 6]] * 2 * 5),  # each layer of the encoder, and of each step
        ("embedding_dropout", [[5, 1, 6], [5, 1, 6], [5, 6]]),
    ],
)
def test_where_the_seq2seqs_dropouts_act(key, expected):
    applied = dropouts(*demo("seq2seq", *RECURRENT, "model.num_layers=2", f"model.{key}=0.3"), size=5)
    assert applied == [(0.3, shape) for shape in expected]


def test_the_seq2seqs_weights_start_within_their_scale():
    _, model = demo("seq2seq", *RECURRENT, "model.init_scale=0.4")
    largest = [np.abs(weight.numpy()).max() for weight in model.parameters() if weight.ndim == 2]
    assert 0.3 < min(largest) <= max(largest) <= 0.4

"""Pretraining against transformers' BertForPreTraining, through the files that it saves."""

import json

import numpy as np
import paddle
import pytest

import zoo
from readers.pretraining.dataset import padded_masks
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from tests.nlp.encoders.gradients import assert_same_gradients
from tests.support import make_task
from zoo.architecture import Inputs
from zoo.engine import tuning
from zoo.families import task_type
from zoo.pretrained.hub_models import config_for
from zoo.runs.weights import count_parameters

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = [*WORDPIECE_SPECIALS, *"abcdefghijklmnopqrstuvwxyz"]
SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20}


def saved(kind, folder, **settings):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(TOKENS), initializer_range=0.3, max_position_embeddings=128, **SIZES, **settings
    )
    theirs = getattr(transformers, kind)(config).eval()
    for parameter in theirs.parameters():
        if parameter.ndim == 1:  # biases start at 0 and gains at 1, which would hide a mix-up
            parameter.data += 0.3 * torch.randn_like(parameter)
    theirs.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(TOKENS))
    return theirs


def random_batch(shapes):
    """Of rows with so many tokens and masks."""
    rng = np.random.default_rng(0)
    samples = [
        {
            "ids": rng.integers(1, len(TOKENS), length),
            "segments": np.sort(rng.integers(2, size=length)),
            "positions": np.sort(rng.permutation(length)[:count]),
            "labels": rng.integers(len(TOKENS), size=count),
            "is_random": np.int64(row % 2),
        }
        for row, (length, count) in enumerate(shapes)
    ]
    return padded_masks(samples, wordpiece(TOKENS, True))


def run_theirs(theirs, batch):
    labels = np.full(batch["ids"].shape, -100)
    rows, slots = np.nonzero(batch["weights"])
    labels[rows, batch["positions"][rows, slots]] = batch["labels"][rows, slots]
    given = {"input_ids": batch["ids"], "token_type_ids": batch["segments"], "attention_mask": batch["mask"]}
    given |= {"next_sentence_label": batch["is_random"]} if theirs.bert.pooler else {}
    return theirs(labels=torch.tensor(labels), **{key: torch.tensor(x) for key, x in given.items()}), labels


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    ("kind", "shapes"),
    [("PreTraining", [(9, 3), (4, 1), (7, 2)]), ("PreTraining", [(1, 1)]), ("MaskedLM", [(20, 20), (6, 1)])],
)
def test_losses_scores_and_gradients_equal_transformers(kind, shapes, fast, tmp_path):
    theirs = saved(f"BertFor{kind}", tmp_path / "theirs")
    ours = zoo.create_model(tmp_path / "theirs", quiet=True)
    pretraining = task_type("pretraining")
    task = pretraining(ours.zoo_config, pretraining.reference_description(ours.zoo_config))
    batch = random_batch(shapes)
    expected, labels = run_theirs(theirs, batch)
    expected.loss.backward()

    weights = task.loss_weights(batch)
    with tuning.applied_to(ours, task, training=True, fast=fast):
        loss = sum(term / weights[name] for name, term in task.loss(ours, Inputs(batch, paddle.to_tensor)).items())
        loss.backward()
    assert loss.item() == pytest.approx(expected.loss.item(), rel=1e-5)

    with paddle.no_grad():
        predictions, sums = task.architecture.predict_with_loss(ours, Inputs(batch, paddle.to_tensor))
    metric = task.metric()
    guesses = expected[1].argmax(2).numpy()
    metric.update(predictions, batch)
    scores = metric.scores()
    assert sum(total / weight for total, weight in sums.values()) == pytest.approx(loss.item(), rel=1e-5)
    assert scores["masked_lm_loss"] + scores.get("next_sentence_loss", 0) == pytest.approx(loss.item(), rel=1e-5)
    assert scores["masked_lm_accuracy"] == (guesses == labels)[labels >= 0].mean()
    assert np.concatenate([one.tokens[:, 0] for one in predictions]).tolist() == guesses[labels >= 0].tolist()
    if kind == "PreTraining":
        assert scores["next_sentence_accuracy"] == (expected[2].argmax(1).numpy() == batch["is_random"]).mean()

    assert_same_gradients(task, ours, theirs, tmp_path / "gradients")


def test_the_published_parameter_count():
    with paddle.LazyGuard():
        assert count_parameters(make_task("bert_pretrain").build_model()) == 110_106_428


def test_a_hubs_folder_fills_in_masks_as_transformers_does(tmp_path):
    theirs = saved("BertForPreTraining", tmp_path / "theirs")
    (report,) = zoo.load(tmp_path / "theirs", quiet=True).predict(["A [MASK] c ||| d [mask]"])
    ids = torch.tensor([[2, 5, 4, 7, 3, 8, 4, 3]])
    expected = theirs(ids, token_type_ids=torch.tensor([[0] * 5 + [1] * 3]))
    scores, best = expected.prediction_logits[0, [2, 6]].softmax(1).topk(5)
    assert [[one["token"] for one in own] for own in report["masks"]] == [[TOKENS[at] for at in own] for own in best]
    np.testing.assert_allclose([[one["score"] for one in own] for own in report["masks"]], scores.detach(), atol=1e-5)
    assert report["follows"] == pytest.approx(expected.seq_relationship_logits.softmax(1)[0, 0].item(), abs=1e-5)
    assert report["text"] == f"a {TOKENS[best[0, 0]]} c ||| d {TOKENS[best[1, 0]]}"


def test_a_hubs_classifier_opens_by_itself_and_a_tagger_does_not(tmp_path):
    theirs = saved("BertForSequenceClassification", tmp_path / "theirs", num_labels=1)
    (report,) = zoo.load(tmp_path / "theirs", quiet=True).predict(["a b"])
    assert report["value"] == pytest.approx(theirs(torch.tensor([[2, 5, 6, 3]])).logits.item(), abs=1e-5)
    config = tmp_path / "theirs" / "config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "architectures": ["BertForTokenClassification"]}))
    with pytest.raises(zoo.InputError, match="its network is BertForTokenClassification"):
        zoo.load(tmp_path / "theirs", quiet=True)


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("xlnet", "XLNetForSequenceClassification", "xlnet"),
        ("ernie", "ErnieForSequenceClassification", "ernie"),
        ("ernie", "ErnieForPretraining", "bert_pretrain"),
        ("roberta", "RobertaForMaskedLM", None),
    ],
)
def test_the_saved_class_chooses_the_config(kind, name, expected):
    found = config_for({"model_type": kind, "architectures": [name], "max_position_embeddings": 2048})
    assert found == (expected and (expected, {"data.max_length": 512}))


@pytest.mark.slow
def test_bert_base_equals_transformers_on_real_text(shared_data):
    from benchmarks.encoder_parity import TABLES, compare

    folders = [shared_data(name) for name in TABLES]
    for figures in compare(folders[0].parent, num_rows=2, every=50).values():
        assert figures.pop("rows") > 100
        assert max(figures.values()) < 1e-4, figures

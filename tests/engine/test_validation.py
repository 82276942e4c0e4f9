"""The validation loss, and the score that picks the best checkpoint."""

from pathlib import Path

import numpy as np
import paddle
import pytest

import zoo
from readers.detection.dataset import collate, training_sample
from readers.loader import Loader
from readers.temporal.anchors import anchor_targets
from readers.temporal.dataset import evaluation_sample
from readers.temporal.segments import Segments
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.timing import Grid
from readers.translation.dataset import pad
from readers.translation.tokenizers import END, PAD
from tests.engine.rows import Rows
from tests.support import TOY, make_task
from zoo.architecture import Inputs
from zoo.cli import main
from zoo.config import load_config, override
from zoo.data import training_data
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.engine.step import build_model
from zoo.families import task_type
from zoo.runtime.console import Console
from zoo.scores import check_chosen_score
from zoo.series.metric import ForecastErrors
from zoo.series.task import Forecasting

SERIES = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.max_steps=1", "data.window=4"]


def train(*overrides, out="run", **arguments):
    return zoo.train(TOY, None, list(overrides), out=out, **arguments)


def validations(run):
    return [record for record in run.history if record.get("split") == "val"]


def test_the_loss_is_each_terms_sum_over_its_weight_however_the_split_is_cut():
    run = train("model.recurrent=false", "train.max_steps=2", quiet=True)
    rows = Rows(11)
    batch = rows.collate([rows.load(index, None) for index in range(11)])
    y = run.model(paddle.to_tensor(batch["x"], "float32")).numpy()
    expected = np.square(y - batch["y"]).mean() + 0.01 * np.average(np.abs(y[:, 0]), weights=batch["counted"])
    assert run.metrics["loss"] == validations(run)[-1]["val_loss"] == pytest.approx(expected, 1e-5)
    for size in (1, 4):
        assert zoo.load(run, {"eval.batch_size": size}).evaluate()["metrics"]["loss"] == pytest.approx(expected, 1e-5)
    assert "loss" not in zoo.load(run, ["eval.loss=false"]).evaluate()["metrics"]


def test_a_recurrent_loss_starts_from_the_state_that_the_prediction_did():
    run = train("train.max_steps=2", "eval.batch_size=1", quiet=True)
    rows = Rows(11)
    batch = rows.collate([rows.load(index, None) for index in range(11)])
    y = run.model(paddle.to_tensor(batch["x"], "float32")).numpy()
    for row in range(1, 11):
        y[row] += 0.1 * y[row - 1]
    expected = np.square(y - batch["y"]).mean() + 0.01 * np.average(np.abs(y[:, 0]), weights=batch["counted"])
    assert run.metrics["mae"] == pytest.approx(np.abs(y - batch["y"]).mean(), 1e-5)
    assert run.metrics["loss"] == pytest.approx(expected, 1e-5)


def test_a_loss_that_draws_and_changes_things_leaves_training_as_it_was():
    settings = ["task=tests.engine.losses:Meddling", "train.epochs=2", "train.explosion_factor=null"]
    run = train(*settings, quiet=True)
    without = train(*settings, "eval.loss=false", out="without", quiet=True)
    assert run.summary["weights_sha256"] == without.summary["weights_sha256"]
    assert run.metrics == {**without.metrics, "loss": run.metrics["loss"]}
    assert run.evaluate()["metrics"] == run.evaluate()["metrics"]


def test_a_loss_that_needs_training_is_left_out_and_named_once(capsys):
    task = "task=tests.engine.losses:TrainingOnly"
    assert list(train(task, "train.epochs=2").metrics) == ["mae", "scored"]
    assert capsys.readouterr().out.count("failed on a validation batch (KeyError: 'weight')") == 1
    with pytest.raises(zoo.InputError, match=r"eval\.score is 'loss', which .* choose one of mae, scored"):
        train(task, "eval.score=loss", out="other")
    assert zoo.Run("other").summary["steps"] == 0


def evaluated(name, *overrides, rows=3):
    """An untrained demo's task and model, its first validation samples, and their loss one and all at a time."""
    config = load_config(name, ["device=cpu", "data.workers=0", *overrides], demo=True)
    config = override(config, {"data.path": str(zoo.sample(name, "data"))})
    with training_data(config, Console(quiet=True)) as data:
        task = task_type(config.task)(config, data.description)
        part = data.splits["val"]
        with Loader({"val": part.dataset}, config.data) as loader:
            model = build_model(task)
            losses = []
            for cuts in (np.arange(rows)[:, None], [np.arange(rows)]):
                task.order = lambda dataset, training, cuts=cuts: Cuts(cuts)
                predictor = Predictor(task, model, MicroBatches(task, 10_000, print))
                metric, _ = predictor.score(loader, "val", part, Console(), lambda *_: None)
                losses.append(metric.scores()["loss"])
            return task, model, next(loader.batches("val", Cuts([np.arange(rows)]))), losses, part.dataset


class Cuts(list):
    def indices(self, epoch, step):
        return self[step]


def training_loss(task, model, batch):
    weights = task.loss_weights(batch)
    with paddle.no_grad():
        terms = task.loss(model, Inputs(batch, paddle.to_tensor))
    return sum(term.item() / weights[name] for name, term in terms.items())


def test_a_forecasters_loss_is_its_training_loss_without_a_second_pass():
    task, model, batch, losses, _ = evaluated("lstm_series")
    assert losses == pytest.approx([training_loss(task, model, batch)] * 2, 1e-5)
    inputs = Inputs(batch, paddle.to_tensor)
    assert task.validation_loss(None, inputs, task.predict(model, inputs))

    class Absolute(Forecasting):
        def loss(self, model, inputs):
            return {"squared_error": (self.infer(model, inputs)["change"] - inputs["targets"]).abs().sum()}

    own = Absolute(task.config, task.description)
    total, weight = own.architecture.predict_with_loss(model, inputs)[1]["squared_error"]
    assert total / weight == pytest.approx(training_loss(own, model, batch))


def test_a_language_models_loss_is_that_of_a_whole_window():
    run = zoo.train("lstm_ptb", None, [*SERIES, "data.window=13"], quiet=True)
    assert run.summary["data"]["splits"]["val"]["tokens"] % 13
    assert run.metrics["loss"] == pytest.approx(13 * np.log(run.metrics["perplexity"]))


def test_a_translators_loss_is_its_training_loss_on_the_references():
    task, model, batch, losses, _ = evaluated("small/transformer", "decode.extra_length=1", "decode.beam_size=1")
    targets = [[*ids, END] for ids in task.tokenizer.encode([one.reference for one in batch["sentence"]])]
    pairs = {"source": batch["source"], "prefix": pad([[PAD, *ids[:-1]] for ids in targets]), "target": pad(targets)}
    assert losses == pytest.approx([training_loss(task, model, pairs)] * 2, 1e-5)


def test_a_localisers_loss_is_its_training_loss_on_unaugmented_videos():
    task, model, batch, losses, dataset = evaluated("ctcn")
    segments = [(video.segments_on_rows(), video.shape[0]) for video in dataset.videos[:3]]
    targets = dataset.collate([anchor_targets(own.at(own.spans * 64 / rows), 64) for own, rows in segments])
    assert losses == pytest.approx([training_loss(task, model, {"features": batch["features"], **targets})] * 2, 1e-4)


def test_each_window_of_a_video_has_its_own_segments():
    config = TemporalDataConfig(window=16, window_overlap=0.0, length=64)
    segments = Segments.of([[2, 6], [14, 22]], [0, 1])
    sample = evaluation_sample(np.zeros((32, 3), np.float32), Grid(0, 1, 32), None, config, segments)
    found = [(own.spans.tolist(), own.labels.tolist()) for own in sample["video"].item().segments]
    assert found == [([[8, 24]], [0]), ([[0, 24]], [1])]


def test_a_detectors_loss_is_its_training_loss_on_unaugmented_images():
    plain = ["data.augment.flip=false", "data.augment.scales=[1]", "data.augment.hue=0"]
    everything = ["roi.per_image=200", "rpn.anchors_per_image=2000"]  # so that nothing is drawn
    task, model, batch, losses, dataset = evaluated("mask_rcnn", *plain, *everything, rows=2)
    data = task.config.data
    images = [data.decoder().read(dataset.name(index)) for index in range(2)]
    targets = task.architecture.targets(task.config)
    rng = np.random.default_rng(1)
    samples = [training_sample(*pair, targets, data, rng) for pair in zip(images, batch["truth"], strict=True)]
    apart = [training_loss(task, model, collate([sample], data)) for sample in samples]
    assert losses == pytest.approx([np.mean(apart)] * 2, 1e-4)


@pytest.mark.parametrize(
    ("config", "lower", "higher"),
    [
        ("lstm_series", ["rmse", "mae", "baseline_mae", "loss"], []),
        ("lstm_ptb", ["perplexity", "bits_per_character", "loss"], []),
        ("mask_rcnn", ["loss"], ["box_ap", "mask_ap50"]),
        (TOY, ["mae", "top1_error"], ["accuracy"]),
    ],
)
def test_each_score_has_its_direction(config, lower, higher):
    for name in (*lower, *higher):
        assert make_task(config, f"eval.score={name}").score_in_use == (name, name in higher)


def test_the_chosen_score_picks_the_best_and_stops_the_run(capsys):
    run = train("eval.score=scored", "eval.patience=2")
    assert (run.summary["steps"], run.summary["best"]["step"], run.summary["best"]["scored"]) == (9, 3, 11)
    assert "2 evaluations without a better scored" in capsys.readouterr().out
    run = train("eval.score=loss", "optimizer.lr=0.05", "eval.every_steps=1", out="loss")
    best = min(validations(run), key=lambda record: record["val_loss"])
    assert (run.summary["best"]["step"], run.summary["best"]["loss"]) == (best["step"], best["val_loss"])
    assert "the one with the lowest loss" in capsys.readouterr().out


def test_another_score_on_resuming_is_not_compared_with_the_earlier_one(capsys):
    first = train("train.stop_step=6").summary["best"]
    assert first["mae"] < 11
    run = train("eval.score=scored", "eval.patience=1", resume=True)
    assert "highest scored from step 6 on. Before that, the metric was mae" in capsys.readouterr().out
    assert (run.summary["steps"], run.summary["best"]["step"], run.summary["best"]["scored"]) == (9, 6, 11)


def test_an_unknown_score_is_refused_before_the_first_step():
    with pytest.raises(zoo.InputError, match=r"did you mean rmse\?\); choose one of rmse, mae, .*, loss\.$"):
        zoo.train("lstm_series", None, [*SERIES, "eval.score=rsme"], out="series")
    assert not Path("series/config.yaml").exists()
    with pytest.raises(zoo.InputError, match=r"eval\.score is loss, but eval\.loss is false"):
        zoo.check("lstm_series", None, ["eval.score=loss", "eval.loss=false"])
    with pytest.raises(zoo.InputError, match="choose one of mae, scored, loss, and add --resume"):
        train("eval.score=late")
    assert zoo.Run("run").summary["steps"] == 0
    late = ["task=tests.engine.losses:Late", "eval.score=late", "eval.batch_size=4", "train.max_steps=1"]
    assert train(*late, out="late").summary["best"]["late"] == 1


def test_a_score_that_a_subclass_adds_to_a_built_in_metric_may_be_chosen():
    class WithBias(ForecastErrors):
        def scores(self):
            return super().scores() | {"bias_error": 0.0}

    task = make_task("lstm_series", "eval.score=bias_error")
    with pytest.raises(zoo.InputError, match="choose one of"):
        check_chosen_score(task)
    task.metric = lambda: WithBias(task.description)
    check_chosen_score(task)


def test_a_forecaster_that_loses_to_the_baseline_says_so(capsys):
    warning = "no better than the baseline of repeating the last value (rmse"
    run = zoo.train("lstm_series", None, [*SERIES, "optimizer.lr=1", "schedule.warmup=0"], out="run")
    assert run.metrics["rmse"] > run.metrics["baseline_rmse"]
    assert warning in capsys.readouterr().out
    assert main(["eval", "run"]) == 0
    assert warning in capsys.readouterr().out
    assert not run.task.score_remarks({"rmse": 1.0, "baseline_rmse": 1.1})

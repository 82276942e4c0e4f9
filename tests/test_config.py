from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from readers.errors import InputError
from zoo.config import load_config, plain_yaml
from zoo.experiment import parse_bytes


def load(text, *overrides, **options):
    Path("mine.yaml").write_text(text, encoding="utf-8")
    return load_config("mine.yaml", overrides, **options)


def test_a_file_lies_over_its_base_and_overrides_over_both():
    config = load("base: vgg16\ntrain: {epochs: 5}\noptimizer:\n  lr: 1e-3\n", "train.epochs=7", "train.amp=off")
    assert (config.train.epochs, config.optimizer.lr, config.train.batch_size) == (7, 0.001, 256)
    with pytest.raises(ValidationError):
        config.train.epochs = 1


def test_the_demo_applies_only_without_data_and_yields_to_the_users_own_keys():
    demo = load("base: vgg16\ntrain: {epochs: 5}\n", "optimizer.lr=0.5", demo=True)
    assert (demo.train.epochs, demo.optimizer.lr, demo.data.image_size) == (5, 0.5, 32)
    for own in (load_config("vgg16", data="x", demo=True), load_config("vgg16", ["data.path=x"], demo=True)):
        assert (own.data.image_size, own.data.path) == (224, str(Path("x").resolve()))


def test_overrides_from_python_may_be_dotted_nested_or_numpy():
    config = load_config("vgg16", {"train": {"epochs": np.int64(3)}, "data.image_size": (32, 48), "seed": 4})
    assert (config.train.epochs, config.data.size, config.seed) == (3, (32, 48), 4)


def test_another_model_name_drops_the_old_models_keys():
    config = load_config("vgg16", ["model.depth=18", "model.name=resnet"], demo=True)
    assert (config.model.name, config.model.depth) == ("resnet", 18)


def test_text_in_an_override_stays_text():
    assert load_config("vgg16", ["data.train_list=a: b #1.txt"]).data.train_list == "a: b #1.txt"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  epoch: 3", "line 3: unknown key train.epoch; did you mean train.epochs?"),
        ("train: {lr: 0.1}", "did you mean optimizer.lr?"),
        ("optimiser: {lr: 0.1}", "line 2: unknown key optimiser; did you mean optimizer?"),
        ("model: {batchnorm: true}", "did you mean model.batch_norm?"),
        ("data: {augment: {mixupp: 1}}", "did you mean data.augment.mixup?"),
        ("seed: 1\nseed: 2", "line 3: seed is repeated from line 2"),
        ("train.epochs: 1\ntrain: {epochs: 2}", "train.epochs is repeated"),
        ("train: {epochs: true}", "train.epochs is True; expected a valid integer"),
        ("train: {epochs: '3'}", "train.epochs is '3'"),
        ("train: {batch_size: 0}", "train.batch_size is 0; expected a value greater than 0"),
        ("train: {micro_batch_size: some}", "expected a valid integer, or 'auto'"),
        ("train: {memory_limit: 16}", "such as 16GB"),
        ("train: {epochs: null}", "set train.epochs or train.max_steps"),
        ("optimizer: {lr: .nan}", "optimizer.lr is nan; expected a finite number"),
        ("model: {name: vgg16}", "model.name must be vgg"),
        ("model: {depth: 17}", "expected 11, 13, 16 or 19"),
        ("train: 3", "train is 3; expected a section of keys"),
        ("data: {mean: [1, 2]}", "data.mean is"),
        ("task: os:system", "not a subclass of Task"),
        ("seed: !!python/object/apply:os.getpid []", "line 2: the tag"),
        ("train: {epochs: [", "not valid YAML"),
        ("a: " + "[" * 5000, "50 levels"),
        ("a: &a [*a]", "50 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "aliases expanded"),
        ("#" + "x" * 2**20, "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_config_is_refused_with_place_and_remedy(text, message):
    with pytest.raises(InputError) as refusal:
        load(f"base: vgg16\n{text}\n")
    assert message in str(refusal.value)


def test_bad_names_bases_and_overrides():
    with pytest.raises(InputError, match="did you mean se_resnext50"):
        load_config("seresnext50")
    Path("other.yaml").write_text("base: mine.yaml")
    with pytest.raises(InputError, match="inherits from itself"):
        load("base: other.yaml")
    with pytest.raises(InputError, match="-o train.epochs: expected key=value"):
        load_config("vgg16", ["train.epochs", "3"])
    with pytest.raises(InputError, match="-o: unknown key train.batchsize; did you mean train.batch_size"):
        load_config("vgg16", ["train.batchsize=3"])


@pytest.mark.parametrize(("text", "expected"), [("16GB", 2**34), ("1.5 gib", 3 * 2**29), ("500M", 500 * 2**20)])
def test_sizes(text, expected):
    assert parse_bytes(text) == expected


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8) | st.sampled_from(["off", "1e3", "None", "010"])
LEAVES = st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner)
)


@given(VALUES)
def test_dumped_values_parse_back(value):
    assert plain_yaml.parse(plain_yaml.dump({"key": value}), "text").value == {"key": value}


@pytest.mark.parametrize("key", ["data.validate_on", "distributed.compression", "metric.tokenize"])
def test_the_word_none_is_a_choice_where_one_is_called_so(key):
    section, name = key.split(".")
    assert getattr(getattr(load_config("transformer_base", [f"{key}=none"]), section), name) == "none"


@pytest.mark.parametrize(
    ("config", "key"), [("vgg16", "model.pretrained"), ("cyclegan", "eval.classifier"), ("bert", "data.vocabulary")]
)
def test_a_setting_that_may_be_a_path_becomes_absolute_only_if_it_exists(config, key):
    section, name = key.split(".")
    Path("here").touch()
    for value, expected in {"here": str(Path.cwd() / "here"), "someone/model": "someone/model"}.items():
        assert getattr(getattr(load_config(config, {key: value}), section), name) == expected

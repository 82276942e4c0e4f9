"""A user's split is followed, a hold-out keeps related samples together, and evaluated splits are checked."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from readers import classification
from readers.overlap import related_groups
from readers.splits import hold_out, hold_out_related
from tests.readers.account.checking import (
    CLASSIFY,
    DATA,
    DETECT,
    FORECAST,
    LOCALISE,
    MODEL_TEXT,
    SEGMENT,
    TRANSLATE,
    check,
    corpus,
    hourly,
    pet_folders,
    pets,
    photos,
    put,
    readings,
    refusal,
    said,
    sentences,
    sizes,
    warnings,
)
from tests.readers.detection import files as coco
from tests.readers.segmentation import pairs
from tests.readers.temporal import folders as videos
from tests.readers.translation import corpora
from tests.support import train_tiny
from zoo.config import load_config
from zoo.families import task_type

SPLITS = ["train"] * 5 + ["val"] * 3 + ["test"] * 2


def by_split(names):
    return {split: [name for name, own in zip(names, SPLITS, strict=True) if own == split] for split in set(SPLITS)}


def write_lists(names):
    for split, own in by_split(names).items():
        put(f"splits/{split}_ids.txt", own)


STATEMENTS = {
    "lists": write_lists,
    "json": lambda names: put("partition.json", by_split(names)),
    "mapping": lambda names: put("partition.json", dict(zip(names, SPLITS, strict=True))),
    "table": lambda names: put("meta.csv", ["id,subset", *map(",".join, zip(names, SPLITS, strict=True))]),
}


def unsplit_classes():
    return [Path(name).stem for name in photos(*(f"{('cat', 'dog')[n % 2]}/p{n}.png" for n in range(10)))]


def unsplit_masks():
    for n in range(10):
        pairs.save(DATA / f"images/s{n}.png", pairs.photo(n))
        pairs.save(DATA / f"masks/s{n}.png", pairs.blocks())
    return [f"s{n}" for n in range(10)]


def unsplit_objects(**changes):
    content = coco.document(10)
    for key, values in changes.items():
        for image, value in zip(content["images"], values, strict=True):
            image[key] = value
    coco.write_split("data/annotations/instances.json", "data/images", content, 10)
    return [f"{n}.png" for n in range(1, 11)]


def unsplit_videos():
    videos.write({name: {**video, "subset": None} for name, video in videos.database(10).items()})
    return [f"v{n}" for n in range(10)]


UNSPLIT = {CLASSIFY: unsplit_classes, SEGMENT: unsplit_masks, DETECT: unsplit_objects, LOCALISE: unsplit_videos}


@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize("config", UNSPLIT)
def test_files_that_divide_the_samples_are_followed_unless_turned_off(config, statement):
    STATEMENTS[statement](UNSPLIT[config]())
    report = check(config)
    assert (sizes(report), report["account"]["unused_splits"]["test"]["samples"]) == ([5, 3], 2)
    assert sizes(check(config, "data.validate_on=test")) == [5, 2]
    assert sizes(check(config, "data.split_files=[]")) == [8, 2]


def test_each_stated_split_is_evaluated_as_it_was_stated():
    rows = [f"{path},{split},{label}" for (path, label), split in zip(pets(), SPLITS, strict=True)]
    put("all_pets.csv", ["file,split,kind", *rows])
    config = classification.ClassificationDataConfig(workers=0)
    known = classification.read_training_data(DATA, config).description
    for split, expected in by_split([f"p{n}" for n in range(10)]).items():
        dataset = classification.read_split(DATA, split, known, config).splits[split].dataset
        assert [Path(dataset.name(index)).stem for index in range(len(dataset))] == expected


def test_a_split_may_stand_in_the_annotations_in_folders_or_in_the_names_of_lists():
    unsplit_objects(split=SPLITS)
    assert sizes(check(DETECT)) == [5, 3]
    shutil.rmtree(DATA)
    names = photos(*(f"{split}2017/p{n}.png" for n, split in enumerate(SPLITS)))
    put("everything.txt", [f"{name} {n % 2}" for n, name in enumerate(names)])
    assert sizes(check(CLASSIFY)) == [5, 3]
    (DATA / "everything.txt").unlink()
    put("trainlist01.txt", [f"{name} {n % 2}" for n, name in enumerate(names[:6])])
    put("pets_dev.txt", [f"{name} {n % 2}" for n, name in enumerate(names[6:])])
    assert sizes(check(CLASSIFY)) == [6, 4]


def test_several_divisions_are_refused_until_one_is_named():
    names = unsplit_videos()
    for fold in (1, 2):
        put(f"splits/test.split{fold}.bundle", [f"{name}.txt" for name in names[fold::3]])
        put(f"splits/train.split{fold}.bundle", [f"{name}.txt" for name in names if name not in names[fold::3]])
    assert "name the files to use (such as those of one fold) in data.split_files" in refusal(LOCALISE)
    assert sizes(check(LOCALISE, "data.split_files=[splits/train.split1.bundle,splits/test.split1.bundle]")) == [7, 3]
    assert sizes(check(LOCALISE, "data.fold=2")) == [7, 3]


def test_bsns_table_beside_the_annotations_gives_the_subsets():
    marks = [{"label": "run", "segment": [1, 4]}]
    records = {f"v{n}": {"duration_second": 10 + n, "annotations": marks * (n < 8)} for n in range(10)}
    put("annotations/anet_anno_action.json", records)
    videos.write_features(count=10)
    assert "2 of the 10 videos have no segments" in warnings(check(LOCALISE))[0]
    put("annotations/video_info_new.csv", ["video,seconds,subset", *(f"v{n},{10 + n},{SPLITS[n]}" for n in range(10))])
    report = check(LOCALISE)
    assert (sizes(report), report["account"]["unused_splits"]) == ([5, 3], {"test": {"samples": 2}})


def test_annotation_files_are_the_splits_that_they_are_named_after():
    records = {name: {**video, "subset": None} for name, video in videos.database(10).items()}
    videos.write_features(count=10)
    put("anno_train.json", dict(list(records.items())[:6]))
    put("anno_val.json", dict(list(records.items())[6:]))
    assert (
        sizes(check(LOCALISE)) == sizes(check(LOCALISE, "data.annotations=[anno_train.json,anno_val.json]")) == [6, 4]
    )
    assert (
        "but anno_val.json may be your validation data" in warnings(check(LOCALISE, path=DATA / "anno_train.json"))[0]
    )


def test_a_series_is_divided_by_its_files_or_by_a_column():
    values = readings()
    put("train.csv", hourly(values[:120]))
    put("val.csv", hourly(values[120:170], 120))
    put("test.csv", hourly(values[170:], 170))
    report = check(FORECAST)
    assert (sizes(report), report["account"]["unused_splits"]["test"]["samples"]) == ([116, 46], 26)
    assert "but val.csv may be your validation data" in warnings(check(FORECAST, path=DATA / "train.csv"))[0]
    marked = [f"{value},{'train' if n < 90 else 'dev' if n < 160 else 'test'}" for n, value in enumerate(values)]
    assert sizes(check(FORECAST, path=put("one/table.csv", hourly(marked, header="time,load,split")))) == [86, 70]


def test_a_table_of_pairs_is_divided_by_its_column():
    put("pairs.tsv", ["en\tde\tsplit", *map("\t".join, zip(*sentences(10), SPLITS, strict=True))])
    report = check(TRANSLATE, "data.header=true", "data.columns=[1,2]")
    assert (sizes(report), report["account"]["unused_splits"]["test"]["samples"]) == ([5, 3], 2)


COPIES = {
    "roboflow": lambda stem, n: f"{stem}_jpg.rf.{n:032x}.png",
    "script": lambda stem, n: f"{stem}{('', '_flip', '_rot90_aug2')[n]}.png",
    "prefix": lambda stem, n: f"{('', 'aug1_', 'Copy of ')[n]}{stem}.png",
    "same bytes": lambda stem, n: f"{stem}{'xyz'[n]}.png",
}


@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_a_photo_stay_on_one_side(kind):
    original = {}
    for at, stem in enumerate(f"{pet}/{pet}{n}" for pet in ("cat", "dog") for n in range(10)):
        folder, _, base = stem.partition("/")
        for n in range(3):
            (name,) = photos(f"{folder}/{COPIES[kind](base, n)}", seed=3 * at + n * (kind != "same bytes"))
            original[str(DATA.absolute() / name)] = stem

    def originals(**settings):
        data = classification.read_training_data(DATA, classification.ClassificationDataConfig(workers=0, **settings))
        return [{original[s.dataset.name(index)] for index in range(len(s.dataset))} for s in data.splits.values()]

    train, val = originals()
    assert (len(train), len(val), train & val) == (16, 4, set())
    assert set.intersection(*originals(rules=1))


def test_translations_of_a_sentence_stay_on_one_side():
    english, german = sentences(120)
    rows = [f"{english[n // 3]}\t{german[n]}" for n in range(120)] + [f"Another way.\t{german[59]}"]
    data = corpora.read(put("pairs.tsv", rows), val_fraction=0.05)
    train, val = (set(split.keys[1].values.tolist()) for split in data.splits.values())
    assert ([len(split.dataset) for split in data.splits.values()], train & val) == ([114, 7], set())


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=30))
def test_groups_are_the_connected_components(rows):
    expected = list(range(len(rows)))
    for _ in rows:
        for a, b in np.ndindex(len(rows), len(rows)):
            if rows[a][0] == rows[b][0] or rows[a][1] == rows[b][1]:
                expected[a] = min(expected[a], expected[b])
    assert related_groups(*np.array(rows, np.uint64).T).tolist() == expected


@given(st.lists(st.integers(0, 9), min_size=2, max_size=20), st.integers(0, 5))
def test_a_hold_out_never_cuts_a_group_and_is_the_plain_one_without_any(groups, seed):
    samples = list(enumerate(groups))
    train, val = hold_out_related(samples, str, [lambda sample: str(sample[1])], 0.3, seed)
    assert train and val and sorted(train + val) == samples
    assert len(set(groups)) == 1 or not {group for _, group in train} & {group for _, group in val}
    assert hold_out_related(samples, str, [str], 0.3, seed) == hold_out(samples, str, 0.3, seed)


def leaking_classes():
    pet_folders("train/")
    pet_folders("val/", seed=1)
    pet_folders("test/")


def leaking_masks():
    pairs.write_set(DATA)
    for kind in ("images", "masks"):
        shutil.copytree(DATA / kind / "train", DATA / kind / "test")


def leaking_objects():
    coco.write()
    shutil.copytree(DATA / "train", DATA / "test")


def leaking_videos():
    database = videos.database()
    videos.write({**database, "v6": {**database["v0"], "subset": "testing"}})
    shutil.copy(DATA / "features/v0.npy", DATA / "features/v6.npy")


def leaking_series():
    for name, seed in (("train", 0), ("val", 1), ("test", 0)):
        put(f"{name}.csv", ["load", *readings(seed=seed)])


def leaking_arrays():
    x = np.random.default_rng(0).normal(size=(40, 5, 2))
    parts = {"train": x[:30], "val": x[30:], "test": x[:9]}
    DATA.mkdir()
    np.savez(DATA / "a.npz", **{f"{k}_{s}": a[:, :4] if k == "X" else a[:, 4] for s, a in parts.items() for k in "XY"})


def leaking_text():
    for name, lines in (("train", sentences(60)[0]), ("valid", sentences(20, 1)[0]), ("test", sentences(30)[0])):
        put(f"{name}.txt", lines)


def leaking_pairs():
    corpus()
    corpus("valid", 20, 1)
    put("test.en", sentences(9)[0])
    put("test.de", sentences(9, 2)[1])


LEAKS = [
    *((CLASSIFY, leaking_classes), (SEGMENT, leaking_masks), (DETECT, leaking_objects), (LOCALISE, leaking_videos)),
    *((FORECAST, leaking_series), (FORECAST, leaking_arrays), (MODEL_TEXT, leaking_text), (TRANSLATE, leaking_pairs)),
]


@pytest.mark.parametrize(("config", "write"), LEAKS)
def test_check_finds_a_test_split_that_is_in_training(config, write):
    write()
    report = check(config)
    assert [note for note in warnings(report) if "inflate" in note and not note.startswith("Warning: in test")] == []
    assert any("inflate" in cause for cause in report["account"]["unused_splits"]["test"]["warnings"])
    assert "inflate" in said(report)


def test_eval_finds_it_without_the_training_data_and_without_the_keys():
    leaking_classes()
    leak = {"also in training, so the score is inflated": 10}
    run = train_tiny(DATA, "train.epochs=1", out="run", quiet=True)
    shutil.copytree(DATA / "test", "elsewhere")
    DATA.rename("moved")
    assert run.evaluate("elsewhere")["warnings"] == leak
    Path("run/training_keys.safetensors").unlink()
    with run._trained.split(run._with_data("elsewhere"), "val") as data:
        assert "The split was not checked against training" in data.detected[-1]
    Path("moved").rename(DATA)
    assert zoo.load("run", quiet=True).evaluate(split="test")["warnings"] == leak
    assert run.evaluate()["warnings"] == {}


def test_copies_across_the_users_own_splits_are_warned_of():
    photos(*(f"train/{pet}/a{n}_jpg.rf.{n:032x}.png" for pet in ("cat", "dog") for n in range(3)))
    photos(f"valid/cat/a1_jpg.rf.{9:032x}.png", f"valid/dog/b1_jpg.rf.{9:032x}.png", seed=1)
    assert list(check(CLASSIFY)["splits"]["val"]["warnings"].values()) == [1]


def test_an_original_whose_copy_is_in_training_is_warned_of_but_a_namesake_is_not():
    photos(*(f"train/{pet}/{name}.png" for pet in ("cat", "dog") for name in ("0", "0_flip", "1_flip", "Black_rot_1")))
    photos(*(f"val/{pet}/{name}.png" for pet in ("cat", "dog") for name in ("0", "1", "Black_rot_2")), seed=1)
    assert list(check(CLASSIFY)["splits"]["val"]["examples"].values()) == [["cat/1.png", "dog/1.png"]]


@pytest.mark.parametrize("folder", ["", "test/"])
def test_a_competitions_test_list_takes_no_training_image_of_the_same_name(folder):
    names = [Path(name).name for name, _ in pets(folder="train")]
    pets(folder="test")
    put("train.csv", [f"{name},{n % 2}" for n, name in enumerate(names)])
    put("test.csv", [folder + name for name in names[:6]])
    assert sizes(check(CLASSIFY)) == [8, 2]


def test_classes_and_stray_lists_are_not_taken_for_splits():
    names = photos(*(f"{name}/p{n}{name[1]}.png" for name in ("train_station", "test_tube") for n in range(5)))
    assert sizes(check(CLASSIFY)) == [8, 2]
    put("train_small.txt", names[:3])
    put("test.txt", names[8:])
    assert sizes(check(CLASSIFY, path=put("all.txt", [f"{name} {name[1]}" for name in names]))) == [8, 2]


def test_lists_beside_a_folder_of_classes_divide_it():
    names = [name.removeprefix("images/").removesuffix(".png") for name in pet_folders("images/")]
    put("meta/train.txt", names[::2])
    put("meta/val.txt", names[1::2])
    assert sizes(check(CLASSIFY)) == [5, 5]


def test_a_large_group_stays_in_training():
    samples = [(n, min(n, 30)) for n in range(58)]
    for seed in range(20):
        assert len(hold_out_related(samples, str, [lambda sample: str(sample[1])], 0.2, seed)[1]) == 6


@pytest.mark.parametrize(
    ("config", "damaged"), [(CLASSIFY, "dog/p5.png"), (SEGMENT, "images/s5.png"), (DETECT, "images/6.png")]
)
def test_an_unreadable_image_of_a_stated_split_is_missed_in_that_split(config, damaged):
    write_lists(UNSPLIT[config]())
    (DATA / damaged).write_bytes(b"")
    experiment = load_config(config, ["data.workers=0"], DATA)
    train, val = task_type(experiment.task).read(experiment, DATA, None).splits.values()
    assert (train.findings.skipped, train.num_listed) == ({}, 5)
    assert (list(val.findings.skipped), val.num_listed, len(val.findings.missed)) == (["empty file"], 3, 1)


def test_a_split_file_that_cannot_be_read_is_warned_of():
    unsplit_classes()
    (DATA / "partition.json").write_text('{"train": ["p0"], "val": ["p1"],}')
    assert "partition.json may be a split file, but is ignored" in said(check(CLASSIFY))

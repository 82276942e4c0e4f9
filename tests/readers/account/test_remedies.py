"""A setting that a message gives is copied from it, and must lead to all of the data being read."""

import ast
import json
import re
from pathlib import Path

import pytest
from PIL import Image

from readers.errors import DataError
from tests.readers.account.checking import (
    CLASSIFY,
    CLASSIFY_TEXT,
    DATA,
    DETECT,
    FORECAST,
    LOCALISE,
    MATCH,
    MODEL_TEXT,
    SEGMENT,
    TRANSLATE,
    advice,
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
    score,
    sentences,
    sizes,
)
from tests.readers.detection import files as coco
from tests.readers.detection import formats
from tests.readers.segmentation import pairs
from tests.readers.temporal import folders as videos
from tests.support import ROOT
from zoo.config import load_config
from zoo.config.messages import valid_keys


def turned_photos(folder):
    exif = Image.Exif()
    exif[0x0112] = 3
    for path in DATA.glob(f"{folder}/*.png"):
        Image.open(path).save(path, exif=exif)


def objects(change):
    content = coco.document()
    for annotation in content["annotations"]:
        annotation.update(change(*annotation["bbox"]))
    coco.write(content, content)


def mixed_rates():
    """As OpenTAD writes THUMOS14, in which some videos run at 25 frames a second."""
    database = videos.database()
    for n, video in enumerate(database.values()):
        video["frame"] = video["duration"] * (25 if n == 5 else 30)
    videos.write(database, make=lambda n: videos.matrix(n, (database[f"v{n}"]["frame"] - 16) // 4 + 1))


def extracted():
    videos.write()
    model = {
        "source": "a",
        "kind": "image",
        "output": "features",
        "size": None,
        "preprocessing": "",
        "weights_sha256": "",
    }
    put("extraction.jsonl", [json.dumps({"timing": {"fps": 2, "stride": 1, "clip_frames": 1}, "models": [model]})])


def other_rows():
    for split, videos_of in (("train", range(4)), ("val", range(4, 6))):
        put(f"{split}.listformat", [f"v{n} 100 1 1 10 60" for n in videos_of])
    videos.write_features()


def table(header=(), row="{}\t{}", name="pairs.tsv"):
    put(name, [*header, *(row.format(*pair) for pair in zip(*sentences(40), strict=True))])


def labelled(label):
    put("train.txt", [f"{path} {label(n)}" for n, (path, _) in enumerate(pets())])


def flagged():
    put("a.csv", ["file,hat,smile", *(f"{path},{n % 2},{n % 3 % 2}" for n, (path, _) in enumerate(pets()))])


def labelled_texts(labels):
    put("a.tsv", ["text\tlabel", *(f"text {at}\t{label}" for at, label in enumerate(labels))])


def two_sites():
    rows = [row for site in "AB" for row in hourly([f"{site},{value}" for value in readings(100, ord(site))])[1:]]
    put("load.csv", ["time,site,load", *rows])


# The keys to copy from the message, the config, the faulty data, the sizes that must come out, and other settings.
def annotated(suffix, content):
    for number in range(5):
        formats.photo(f"{number}.png")
        formats.put(f"{number}.{suffix}", content)


FAULTS = [
    ("data.label_offset", CLASSIFY, lambda: labelled(lambda n: 1 + n % 2), [8, 2]),
    ("data.labels", CLASSIFY, lambda: labelled(lambda n: 10 + 10 * (n % 2)), [8, 2]),
    ("data.multi_label", CLASSIFY, lambda: labelled(lambda n: ("cat", "dog", "cat dog", "")[n % 4]), [7, 3]),
    ("data.layout", CLASSIFY, lambda: put("train.txt", pet_folders()), [8, 2]),
    ("data.recursive", CLASSIFY, lambda: photos(*(f"{c}/x/{n}.png" for c in "ab" for n in range(5))), [8, 2]),
    ("data.image_root", CLASSIFY, lambda: put("train.txt", [f"{Path(p).name} {c}" for p, c in pets()]), [8, 2]),
    ("data.attributes", "cyclegan", flagged, [4, 2], "data.val_fraction=0.2"),  # four pairs
    ("data.value_map.255", SEGMENT, lambda: pairs.write_set(DATA, pairs.blocks((0, 255)), "a b"), [3, 2]),
    ("data.ignore_index", SEGMENT, lambda: pairs.write_set(DATA, pairs.blocks((0, 1, 11)), "a b"), [3, 2]),
    ("data.value_map", SEGMENT, lambda: pairs.write_set(DATA, pairs.blocks((7, 8, 11, 23, 26)), ""), [3, 2]),
    ("data.masks_drawn_on", SEGMENT, lambda: (pairs.write_set(DATA), turned_photos("images/train")), [3, 2]),
    ("model.num_classes", SEGMENT, lambda: pairs.write_set(DATA), [3, 2], "model.num_classes=7"),
    ("data.box_format", DETECT, lambda: objects(lambda x, y, w, h: {"bbox": [x, y, x + w, y + h]}), [3, 3]),
    ("model.masks", DETECT, lambda: objects(lambda *box: {"segmentation": []}), [3, 3]),
    ("data.drawn_on", DETECT, lambda: (coco.write(), turned_photos("train")), [3, 3]),
    ("data.voc_size", DETECT, lambda: annotated("xml", formats.voc(size=(80, 120))), [4, 1], "model.masks=false"),
    ("data.yolo_lines", DETECT, lambda: annotated("txt", formats.yolo(more=" 0.9")), [4, 1], "model.masks=false"),
    ("data.mask_values", DETECT, lambda: pairs.write_set(DATA, pairs.blocks((0, 3, 7)), ""), [3, 2]),
    ("data.fps", LOCALISE, mixed_rates, [4, 2], "data.stride=4", "data.clip_frames=16", "data.fps=30"),
    ("data.stride data.clip_frames", LOCALISE, extracted, [4, 2], "data.stride=4", "data.clip_frames=16"),
    ("data.rescale_steps", LOCALISE, other_rows, [4, 2]),
    ("data.series_id", FORECAST, two_sites, [132, 30]),
    (
        "data.consecutive",
        FORECAST,
        lambda: put("a.csv", [r for n, r in enumerate(hourly(readings(240))) if n % 6 != 5]),
        [136, 30],
    ),
    ("data.columns", TRANSLATE, lambda: table(row="{}\t{}\tCC-BY"), [38, 2]),
    ("data.columns", TRANSLATE, lambda: table(row="7\t{}\t8\t{}"), [38, 2]),
    ("data.header", TRANSLATE, lambda: table(["en\tde"]), [38, 2]),
    ("data.quoted", TRANSLATE, lambda: table(row='"{}" x,{}', name="pairs.csv"), [38, 2]),
    ("data.cut_long", TRANSLATE, corpus, [57, 3], "data.max_length=8"),
    ("data.tokenizer", TRANSLATE, lambda: (corpus(), put("vocab.txt", ["<s>", "<e>", "<unk>", "ab"])), [57, 3]),
    ("data.source data.target", TRANSLATE, lambda: (corpus(), (DATA / "train.en").rename(DATA / "train.fr")), [57, 3]),
    ("data.labels", CLASSIFY_TEXT, lambda: labelled_texts(range(100, 140)), [36, 4]),
    ("data.labels", CLASSIFY_TEXT, lambda: labelled_texts([*"01" * 19, "2+", "2+"]), [35, 5]),
    (
        "data.use_labels",
        MATCH,
        lambda: put("a.tsv", ["query\tmatch\tclicks", *(f"q {n}\tm {n}\t{n % 7}" for n in range(200))]),
        [180, 20],
    ),
    ("data.validate_on", MATCH, lambda: put("a.tsv", ["query\tmatch", *(f"q {n}\tm {n}" for n in range(4))]), [4]),
    ("data.unit", MODEL_TEXT, lambda: put("a.txt", [chr(0x4E00 + n % 9) * (1 + n) for n in range(60)]), [86, 10]),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_the_setting_that_a_refusal_gives_reads_all_of_the_data(fault):
    keys, config, write, expected, *settings = fault
    write()
    report = check(config, *settings, *advice(refusal(config, *settings), *keys.split()), "data.strict=true")
    assert (sizes(report), [note for note in report["detected"] if note.startswith("Warning")]) == (expected, [])


def test_the_setting_for_predicted_masks_scores_them():
    pairs.write_set(DATA, pairs.blocks((1, 2, 3)))
    pairs.save("found/3.png", pairs.blocks((1, 2)))
    with pytest.raises(DataError) as raised:
        score(SEGMENT, "found", "data.label_offset=1")
    settings = advice(str(raised.value), "data.results_values")
    assert score(SEGMENT, "found", "data.label_offset=1", *settings)["per_class"]["iou"]["a"] == 0


def test_one_document_is_read_without_validation():
    put("text.txt", ["The owl sleeps.", "It eats at night."])
    assert sizes(check("bert_pretrain", *advice(refusal("bert_pretrain"), "data.validate_on"))) == [1]


def test_images_are_held_out_in_place_of_a_damaged_partition():
    flagged()
    put("list_eval_partition.txt", ["p0.png 7"])
    settings = ["data.attributes=hat", "data.val_fraction=0.2"]
    assert sizes(check("stargan", *settings, *advice(refusal("stargan", *settings), "data.split_files"))) == [8, 2]


def messages():
    for path in (ROOT / "readers").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
        yield from (node.value for node in texts if isinstance(node.value, str) and path.name != "settings.py")


def test_every_setting_in_a_message_exists_and_every_one_with_a_value_is_followed():
    configs = [load_config(name) for name in (CLASSIFY, SEGMENT, DETECT, LOCALISE, FORECAST, MODEL_TEXT, TRANSLATE)]
    configs += map(load_config, (CLASSIFY_TEXT, "bert_pretrain", MATCH, "cyclegan"))
    valid = {key for config in configs for key in valid_keys(type(config), {})}
    named = {match for text in messages() for match in re.findall(r"\b(data\.[a-z_]+|model\.[a-z_]+(?==))(=?)", text)}
    assert {key for key, _ in named} - valid == {"data.pkl", "data.yaml"}  # files of PyTorch and of YOLO
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    followed = set(re.findall(r'"((?:data|model)\.[a-z_]+)"', tests)).union(*(fault[0].split() for fault in FAULTS))
    # These only report a value, give up samples on purpose, or are about the machine.
    others = {"data.max_vocabulary", "data.min_count", "data.timezone", "data.max_skipped", "data.workers"}
    assert {key for key, equals in named if equals} - followed - others == set()


def test_each_videos_own_rate_comes_from_its_count_of_frames():
    mixed_rates()
    assert sizes(check(LOCALISE, "data.stride=4", "data.clip_frames=16", "data.strict=true")) == [4, 2]


def test_a_named_table_is_not_paired_with_its_neighbour():
    table(name="cmn.txt")
    put("a.txt", ["Notes."])
    assert sizes(check(TRANSLATE, path=DATA / "cmn.txt")) == [38, 2]


@pytest.mark.parametrize("layout", ["folders", "lists", "masks"])
def test_the_validation_list_may_be_the_test_split(layout):
    if layout == "masks":
        pairs.write_set(DATA)
        for kind in ("images", "masks"):
            (DATA / kind / "val").rename(DATA / kind / "test")
        assert sizes(check(SEGMENT, "data.val_list=test")) == [3, 2]
        return
    for split, count in (("train", 5), ("test", 3)):
        names = pet_folders(f"{split}/", count, seed=count)
        if layout == "lists":
            put(f"{split}.txt", [f"{name} {int('dog' in name)}" for name in names])
    assert sizes(check(CLASSIFY, "data.val_list=test")) == [10, 6]
    assert "tset.txt" in refusal(CLASSIFY, "data.val_list=tset.txt")


def test_the_validation_file_that_a_warning_points_to_can_be_named():
    coco.write_split("data/annotations/instances_train.json", "data/train", coco.document(5), 5)
    coco.write_split("data/annotations/instances_val.json", "data/val", coco.document(), seed=1)
    path = DATA / "annotations/instances_train.json"
    assert "instances_val.json may be your validation data; if so, name it in data.val_annotations" in said(
        check(DETECT, path=path)
    )
    assert sizes(check(DETECT, "data.val_annotations=instances_val.json", path=path)) == [5, 3]


@pytest.mark.parametrize(
    ("key", "answer"),
    [
        ("loss.dice", "the keys here are"),
        ("service", "the keys here are"),
        ("data.foo", "the keys here are"),
        ("train.train", "the keys here are"),
        ("data.augment.augment", "the keys here are"),
        ("optimizer.optimiser", "the keys here are"),
        ("train.device", "did you mean device?"),
        ("solver.lr", "did you mean optimizer?"),
        ("optimizer.learning_rate", "did you mean optimizer.lr?"),
        ("train.num_epochs", "did you mean train.epochs?"),
    ],
)
def test_an_unknown_key_is_answered_with_one_that_fits_or_with_the_list(key, answer):
    assert answer in refusal(CLASSIFY, f"{key}=1")

"""Files that PyTorch, Paddle and safetensors have really written, read without running anything."""

import argparse
import io
import json
import pickle
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from readers.errors import DataError
from readers.weights import read_weights

torch = pytest.importorskip("torch")
FORMATS = pytest.mark.parametrize("is_zip", [True, False])


def save(value, is_zip=True, name="w.pth"):
    torch.save(value, name, _use_new_zipfile_serialization=is_zip)
    return Path(name)


def assert_holds(found, tensors):
    assert list(found.arrays) == list(tensors)
    for name, tensor in tensors.items():
        expected = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()
        np.testing.assert_array_equal(found.arrays[name], expected, strict=True)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@FORMATS
def test_every_kind_of_tensor_is_read_as_pytorch_wrote_it(is_zip):
    torch.manual_seed(0)
    base = torch.randn(6, 5, 4)
    tensors = torch.nn.BatchNorm2d(3).state_dict() | {
        **{
            str(kind): base.to(kind) for kind in (torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.bool)
        },
        "channels last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "view": base[1:4, ::2].transpose(0, 2),
        "shared": base,
        "expanded": torch.arange(3).expand(2, 3),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(base[2].clone()),
    }
    found = read_weights(save(tensors, is_zip))
    assert_holds(found, tensors)
    assert (found.saved_by, found.note) == ("pt", None)


@FORMATS
def test_a_training_checkpoint_gives_its_model_and_names_the_others(is_zip):
    model = torch.nn.Linear(3, 2)
    average = torch.nn.Linear(3, 2).state_dict()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(1, 3)).sum().backward()
    optimizer.step()
    extras = {
        "optimizer": optimizer.state_dict(),
        "lr_scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3]).state_dict(),
        "args": argparse.Namespace(data=Path("data"), device=torch.device("cpu"), size=torch.Size([3]), tags={"a"}),
        "best": np.float64(0.5),
        "loss": torch.tensor(0.1),
        "rng": torch.get_rng_state(),
    }
    path = save({**extras, "model_ema": average, "model": model.state_dict()}, is_zip)
    found = read_weights(path)
    assert_holds(found, model.state_dict())
    assert "its `model` is used. It also holds model_ema; to use that instead, add #model_ema" in found.note
    assert_holds(read_weights(path, "model_ema"), average)
    with pytest.raises(DataError, match="no weights under 'teacher'; choose model_ema, model"):
        read_weights(path, "teacher")


def test_a_choice_between_unknown_keys_is_left_to_the_user():
    both = {name: torch.nn.Linear(3, 2).state_dict() for name in ("generator", "critic")}
    with pytest.raises(DataError, match=r"under generator, critic; choose one, as in w.pth#generator"):
        read_weights(save(both))
    assert_holds(read_weights(save({"critic": both["critic"], "epoch": 1})), both["critic"])


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("is_nested", [False, True])
def test_paddles_files_are_read_with_their_half_types(protocol, is_nested):
    values = np.float32([[1.5, -2.25, 3], [0.5, 8, -64]])  # exact in both half types
    tensors = {kind: paddle.to_tensor(values).astype(kind) for kind in ("float32", "float16", "bfloat16")}
    paddle.save({"model": tensors, "epoch": 3} if is_nested else tensors, "w.pdparams", protocol=protocol)
    found = read_weights(Path("w.pdparams"))
    np.testing.assert_equal(found.arrays, dict.fromkeys(tensors, values))
    assert found.saved_by == "pd"


def test_a_tensor_that_paddle_stored_in_pieces_is_joined():
    whole = np.arange(6, dtype=np.float32)
    cut = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    Path("w.pdparams").write_bytes(pickle.dumps({"w@@.0": whole[:4], "w@@.1": whole[4:], "UnpackBigParamInfor@@": cut}))
    np.testing.assert_equal(read_weights(Path("w.pdparams")).arrays, {"w": paddle.load("w.pdparams")["w"].numpy()})


def test_paddles_nameless_format_is_read_in_order():
    arrays = [np.random.default_rng(0).random(shape, np.float32) for shape in ((200, 1, 3), (7,))]
    for index, array in enumerate(arrays):
        paddle.save(paddle.to_tensor(array), str(index), use_binary_format=True)
    Path("w.pdparams").write_bytes(Path("0").read_bytes() + Path("1").read_bytes())
    np.testing.assert_equal(read_weights(Path("w.pdparams")).arrays, {"0": arrays[0], "1": arrays[1]})


@pytest.mark.parametrize("given", ["model.safetensors.index.json", "model-00002-of-00002.safetensors"])
def test_shards_are_read_together(given):
    arrays = {"a": np.ones(2, np.float16), "b": np.arange(3.0)}
    places = {name: f"model-0000{number}-of-00002.safetensors" for number, name in enumerate(arrays, 1)}
    for name, file in places.items():
        save_file({name: arrays[name]}, file)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    np.testing.assert_equal(read_weights(Path(given)).arrays, arrays)
    Path(places["a"]).unlink()
    with pytest.raises(DataError, match="lists model-00001-of-00002.safetensors, which its folder lacks"):
        read_weights(Path(given))
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "../other.safetensors"}}))
    with pytest.raises(DataError, match="must name a file in the same folder"):
        read_weights(Path(given))


def test_an_archive_is_read_without_unpacking_it():
    paddle.save({"w": paddle.ones([2])}, "inner/model.pdparams")
    with tarfile.open("backbone.tar.gz", "w:gz") as archive:
        archive.add("inner/model.pdparams", "../backbone/model.pdparams")
        archive.add("inner/model.pdparams", "../backbone/._model.pdparams")
    np.testing.assert_equal(read_weights(Path("backbone.tar.gz")).arrays, {"w": [1, 1]})
    assert not Path("../backbone").exists()
    with pytest.raises(DataError, match="the limit .* is 100;"):
        read_weights(Path("backbone.tar.gz"), max_bytes=100)


@pytest.mark.parametrize(
    "write",
    [
        lambda: save({"model": {"w": torch.ones(1)}, "hook": Trap()}),
        lambda: save({"w": torch.ones(1), "hook": Trap()}, is_zip=False),
        lambda: Path("w.pth").write_bytes(pickle.dumps({"w": np.ones(1), "hook": Trap()})),
        lambda: Path("w.pth").write_bytes(pickle.dumps({"w": np.array([Trap()])})),
        lambda: save(torch.nn.Linear(1, 1)),
    ],
)
def test_anything_but_arrays_is_refused_unexecuted(write):
    write()
    with pytest.raises(DataError, match=r"w.pth: this pickle holds a .* nothing was run.*state_dict"):
        read_weights(Path("w.pth"))
    assert not Path("ran").exists()


def test_a_small_file_cannot_ask_for_much_memory():
    with pytest.raises(DataError, match="needs 4,000,000,000,000 bytes"):
        read_weights(save({"w": torch.ones(1).expand(10**6, 10**6)}))
    save({"w": torch.zeros(1 << 16)[:1]})
    with zipfile.ZipFile("w.pth") as plain, zipfile.ZipFile("small.pth", "w", zipfile.ZIP_DEFLATED) as small:
        for name in plain.namelist():
            small.writestr(name, plain.read(name))
    with pytest.raises(DataError, match="needs 262,144 bytes, but the limit .* is 10,000"):
        read_weights(Path("small.pth"), max_bytes=10_000)


def test_a_view_cannot_reach_beyond_its_storage():
    content = save({"w": torch.ones(7)}, is_zip=False).read_bytes()
    Path("w.pth").write_bytes(content.replace(b"K\x07\x85", b"K\xff\x85"))  # its shape
    with pytest.raises(DataError, match="truncated or damaged"):
        read_weights(Path("w.pth"))


def _examples():
    tensors = OrderedDict(w=torch.ones(2, 3), b=torch.zeros(3))
    files = [io.BytesIO(), io.BytesIO()]
    for is_zip, file in enumerate(files):
        torch.save({"model": tensors}, file, _use_new_zipfile_serialization=bool(is_zip))
    return [*(file.getvalue() for file in files), pickle.dumps({"w": np.ones((2, 3), np.float32)})]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(_examples()), st.floats(0, 1, exclude_max=True))
def test_a_file_that_is_cut_anywhere_is_refused_in_a_sentence(content, share):
    Path("w.pth").write_bytes(content[: int(share * len(content))])
    with pytest.raises(DataError, match="^w.pth"):
        read_weights(Path("w.pth"))

"""Our names for the tensors of BERT, ERNIE and XLNet, as transformers and PaddleNLP save them.

A model here has the encoder as `backbone`, and a head of `pooler` and `classifier`. For pretraining, the head is
`pooler`, `next_sentence` and `masked_tokens`.
"""

import re
from collections.abc import Collection

import numpy as np

from zoo.architecture import WeightPlan

_PREFIX = re.compile(r"^(?:bert|ernie|transformer)\.")
_OLD_LEAVES = {"gamma": "weight", "beta": "bias"}
_LAYER = r"(?:encoder\.)?layers?\.([0-9]+)\."
_NORM = "(?:LayerNorm|layer_norm)"
_MATRIX = ".matrix"  # XLNet's projections, which are no Linear weights in either library and get their layout here
_IN_A_LAYER = {
    r"attention\.self\.query|self_attn\.q_proj": "attention.query",
    r"attention\.self\.key|self_attn\.k_proj": "attention.key",
    r"attention\.self\.value|self_attn\.v_proj": "attention.value",
    r"attention\.output\.dense|self_attn\.out_proj": "attention.out",
    rf"attention\.output\.{_NORM}|norm1|rel_attn\.{_NORM}": "around_attention.norm",
    r"intermediate\.dense|linear1|ff\.layer_1": "ffn.expand",
    r"output\.dense|linear2|ff\.layer_2": "ffn.reduce",
    rf"output\.{_NORM}|norm2|ff\.{_NORM}": "around_ffn.norm",
}
_XLNET_ATTENTION = {
    **{
        letter: f"{name}{_MATRIX}"
        for letter, name in zip("qkvro", ("query", "key", "value", "position", "out"), strict=True)
    },
    "r_w_bias": "content_bias",
    "r_r_bias": "position_bias",
    "r_s_bias": "segment_bias",
    "seg_embed": "segment_keys",
}
# Whole paths of layers, which a `weight` or a `bias` follows.
_LAYERS = {
    **{rf"{_LAYER}(?:{theirs})": rf"backbone.layers.\1.{ours}" for theirs, ours in _IN_A_LAYER.items()},
    r"embeddings\.word_embeddings|word_embedding": "backbone.words",
    r"embeddings\.position_embeddings": "backbone.positions",
    r"embeddings\.token_type_embeddings": "backbone.segments",
    r"embeddings\.task_type_embeddings": "backbone.task_types",
    rf"embeddings\.{_NORM}": "backbone.norm",
    r"pooler\.dense|sequence_summary\.summary|classifier\.dense": "pooler",
    r"logits_proj|classifier\.out_proj": "classifier",
    r"cls\.seq_relationship": "next_sentence",
    r"cls\.predictions\.transform(?:\.dense)?": "masked_tokens.transform",
    rf"cls\.predictions\.(?:transform\.)?{_NORM}": "masked_tokens.norm",
}
_OUTPUT_BIASES = ("cls.predictions.bias", "cls.predictions.decoder_bias", "cls.predictions.decoder.bias")
# Tables of indices, the tied output matrix, and what only XLNet's pretraining uses.
_NEVER_USED = re.compile(r"embeddings\.\w+_ids|cls\.predictions\.decoder.*|mask_emb|lm_loss\..*")
_HEADS = ("pooler.", "classifier.", "next_sentence.", "masked_tokens.")


def _our_name(name: str) -> str:
    name = _PREFIX.sub("", name)
    path, _, leaf = name.rpartition(".")
    if (match := re.fullmatch(rf"{_LAYER}rel_attn", path)) and leaf in _XLNET_ATTENTION:
        return f"backbone.layers.{match[1]}.attention.{_XLNET_ATTENTION[leaf]}"
    for theirs, ours in _LAYERS.items():
        if match := re.fullmatch(theirs, path):
            return f"{match.expand(ours)}.{_OLD_LEAVES.get(leaf, leaf)}"
    return name


def _in_our_shapes(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """XLNet's have an axis for the heads, or the width first also where it is the output."""
    shaped = {}
    for name, array in arrays.items():
        if name.endswith(_MATRIX):
            array = array.reshape(len(array), -1)
            shaped[f"{name.removesuffix(_MATRIX)}.weight"] = array.T if name.endswith(f"out{_MATRIX}") else array
        elif name.endswith("segment_keys"):
            shaped[name] = array.reshape(len(array), -1)
        else:
            shaped[name] = array.reshape(-1) if name.endswith("_bias") else array
    return shaped


def plan_for_encoder(names: Collection[str], heads: tuple[str, ...]) -> WeightPlan:
    """`heads` are the prefixes of the layers outside the backbone. Any that the file lacks are randomly initialised."""
    rename = {name: _our_name(name) for name in names}
    if biases := [name for name in names if rename[name] in _OUTPUT_BIASES]:
        rename[min(biases, key=lambda name: _OUTPUT_BIASES.index(rename[name]))] = "masked_tokens.bias"
    others = tuple(prefix for prefix in _HEADS if prefix not in heads)
    unused = tuple(name for name, ours in rename.items() if ours.startswith(others) or _NEVER_USED.fullmatch(ours))
    head = tuple(prefix for prefix in heads if prefix == "classifier.")
    return WeightPlan(rename, unused, heads, head, _in_our_shapes)

"""What the config of a BERT, an ERNIE or an XLNet states, as transformers and PaddleNLP write it."""

import re
from collections.abc import Mapping
from typing import Any, Literal

# Our setting, their key, and what both libraries take if the key is absent.
_BERT = (
    ("layers", "num_hidden_layers", 12),
    ("width", "hidden_size", 768),
    ("heads", "num_attention_heads", 12),
    ("ffn_width", "intermediate_size", 3072),
    ("vocabulary_size", "vocab_size", 30522),
    ("positions", "max_position_embeddings", 512),
    ("segments", "type_vocab_size", 2),
    ("norm_epsilon", "layer_norm_eps", 1e-12),
    ("activation", "hidden_act", "gelu"),
)
_XLNET = (
    ("layers", "n_layer", 12),
    ("width", "d_model", 768),
    ("heads", "n_head", 12),
    ("ffn_width", "d_inner", 3072),
    ("vocabulary_size", "vocab_size", 32000),
    ("norm_epsilon", "layer_norm_eps", 1e-12),
    ("activation", "ff_activation", "gelu"),
)
_KEYS = {"bert": _BERT, "ernie": _BERT, "xlnet": _XLNET}
ENCODERS = tuple(_KEYS)  # each has a shipped config of the same name
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
# What changes the results and no tensor's shape, with the only value that we build.
_FIXED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "pool_act": "tanh",
    "task_id": 0,
    "attn_type": "bi",
    "bi_data": False,
    "clamp_len": -1,
    "summary_type": "last",
    "summary_activation": "tanh",
}
_OTHER_ENCODERS = ("albert", "camembert", "deberta", "deberta-v2", "distilbert", "mpnet", "roberta", "xlm-roberta")


def from_paddlenlp(content: Mapping[str, Any]) -> dict[str, Any]:
    """A model_config.json in the form of a config.json. That of a classifier holds its encoder's in `init_args`."""
    arguments = content.get("init_args")
    inner = next((one for one in arguments if isinstance(one, dict)), {}) if isinstance(arguments, list) else {}
    flat = {**content, **inner}
    kind = str(flat.get("init_class", "")).lower().removesuffix("model")
    return {"model_type": kind, "architectures": [content.get("init_class")], **flat} if kind in _KEYS else {}


def is_encoder(network: Mapping[str, Any]) -> bool:
    return network.get("model_type") in (*_KEYS, *_OTHER_ENCODERS)


def saved_class(network: Mapping[str, Any]) -> str:
    """Such as BertForMaskedLM. Empty if it is not stated."""
    names = network.get("architectures")
    return names[0] if isinstance(names, list) and names and isinstance(names[0], str) else ""


def encoder_head(network: Mapping[str, Any]) -> Literal["masked_tokens", "classifier", "none", "other"]:
    name = saved_class(network)
    if re.search("(?i)For(?:MaskedLM|PreTraining)$", name):
        return "masked_tokens"
    if name.endswith("ForSequenceClassification"):
        return "classifier"
    return "other" if "For" in name else "none"


def encoder_settings(network: Mapping[str, Any]) -> dict[str, Any]:
    """By our dotted keys."""
    if encoder_incompatibility(network):
        return {}
    keys = _KEYS[network["model_type"]]
    settings = {ours: network.get(theirs, default) for ours, theirs, default in keys}
    settings["activation"] = _ACTIVATIONS[settings["activation"]]
    if keys is _BERT:
        settings["task_types"] = network.get("task_type_vocab_size", 3) if network.get("use_task_id") else 0
    return {f"model.{key}": value for key, value in settings.items()}


def encoder_incompatibility(network: Mapping[str, Any]) -> str | None:
    if network["model_type"] not in _KEYS:
        return f"it is a {network['model_type']}, but only BERT, ERNIE and XLNet are supported"
    differing = [key for key, value in _FIXED.items() if network.get(key, value) != value]
    differing += [key for key in ("hidden_act", "ff_activation") if str(network.get(key, "gelu")) not in _ACTIVATIONS]
    return f"its config sets {differing[0]}={network[differing[0]]}, which is not supported" if differing else None

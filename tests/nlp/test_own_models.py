"""A user's networks, architectures and tasks in language modelling and translation."""

import paddle
import pytest

import zoo
from tests.nlp import own
from tests.support import train_resumed

BAG = ["model.name=tests.nlp.own:BagOfWords", "generate.length=6", "generate.temperature=0", "eval.batch_size=100"]
SUMMING = ["model.name=tests.nlp.own:Summing", "model.args.width=4", "decode.beam_size=2", "decode.extra_length=2"]
PROMPT = "the old owl hoots at night and"


def train(config, *overrides):
    return zoo.train(config, None, ["device=cpu", "data.workers=0", "train.max_steps=1", *overrides], quiet=True)


def greedy(run, context):
    """What follows PROMPT, if the network is given the last `context` tokens for each next one."""
    vocabulary = run.task.vocabulary
    ids = list(vocabulary.encode(["<eos>", *PROMPT.split()]))
    for _ in range(6):
        logits = run.model(paddle.to_tensor([ids[-context:]]), [])[0][0, -1].numpy()
        logits[vocabulary.special("unknown")] = -1e9
        ids.append(int(logits.argmax()))
    return vocabulary.decode(ids[-6:])


def words(report):
    return report["text"].replace("\n", " <eos> ").split()


def test_a_plain_language_model_resumes_with_its_state_and_its_export_needs_no_class(monkeypatch):
    run = train_resumed("lstm_ptb", *BAG, "data.window=3")
    expected = greedy(run, context=100)
    assert words(run.predict(PROMPT)[0]) == expected != greedy(run, context=3)
    run.export("exported")
    monkeypatch.delattr(own, "BagOfWords")
    assert words(zoo.load("exported").predict(PROMPT)[0]) == expected


def test_a_language_model_without_state_sees_the_last_window():
    run = train("lstm_ptb", *BAG, "model.args.remembers=false", "data.window=3")
    assert words(run.predict(PROMPT)[0]) == greedy(run, context=3) != greedy(run, context=1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no states", "must return logits and a list of state tensors"),
        ("time first", r"gave logits of shape \[5, .*it must give \[batch, time, vocabulary\]"),
        ("layers first", r"gave a state of shape \[1, .*its first axis must be the batch"),
    ],
)
def test_a_language_model_with_wrong_outputs_gets_a_sentence(fault, message):
    with pytest.raises(zoo.InputError, match=f"own:BagOfWords {message}"):
        train("lstm_ptb", *BAG, f"model.args.fault={fault}", "data.window=5")


def test_a_subclass_of_the_task_predicts_its_own_way_from_an_export():
    run = train("lstm_ptb", "task=tests.nlp.own:Rare", "model.hidden=4", "generate.length=2", "eval.batch_size=100")
    run.export("exported")
    (report,) = zoo.load("exported").predict(PROMPT)
    assert len(words(report)) == 1
    assert [report] == run.predict(PROMPT)


def test_a_translator_resumes_and_searches_alike_from_its_export():
    run = train_resumed("transformer_base", *SUMMING)
    sources = ["the dog sees the cat", "a bird"]
    expected = run.predict(sources)
    run.export("exported", inputs=sources)
    for found, wanted in zip(zoo.load("exported").predict(sources), expected, strict=True):
        assert found == {**wanted, "score": pytest.approx(wanted["score"], rel=1e-4)}


def test_a_translator_may_bring_its_own_decoder():
    run = train("transformer_base", *SUMMING, "model.name=tests.nlp.own:Copying")
    sources = ["the dog sees the cat", "the cat"]
    assert [report["translation"] for report in run.predict(sources)] == sources


def test_a_decoder_step_of_the_wrong_shape_gets_a_sentence():
    with pytest.raises(zoo.InputError, match=r"`decode_step` of .*Flattening gave .*must give `log_probabilities`"):
        train("transformer_base", *SUMMING, "model.name=tests.nlp.own:Flattening")

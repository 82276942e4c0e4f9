"""What is in examples/, run as its reader would."""

import json
import re
import shlex
import shutil

from tests.jupyter import execute, started_kernel
from tests.support import ROOT

FACTS = """
import json
print(json.dumps([run.summary["weights_sha256"], run.metrics, prediction["label"], forecaster.metrics]))
"""


def test_the_notebook_runs_twice_in_one_kernel_with_the_same_results():
    cells = json.loads((ROOT / "examples" / "tour.ipynb").read_bytes())["cells"]
    facts = []
    with started_kernel() as (client, _):
        for _ in range(2):
            outputs = [execute(client, "".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
            assert sum("image/png" in shown for _, shown in outputs) == 2
            assert "did you mean train.epochs?" in outputs[-1][0]
            facts.append(json.loads(execute(client, FACTS)[0]))
    assert facts[0] == facts[1]
    _, digits, label, sales = facts[0]
    assert (digits["top1"] > 0.8, label) == (True, "7")
    assert sales["rmse"] < sales["baseline_rmse"] / 3


def test_the_commands_for_your_own_model_and_task_work_on_the_wheel(environments):
    environment = environments["cpu"]
    for project in ("my_project", "adversarial"):
        shutil.copytree(ROOT / "examples" / project, environment.home / project)
    page = (ROOT / "docs/guides/extending.md").read_text(encoding="utf-8")
    said = [environment.run(*shlex.split(line)) for line in re.findall(r"^zoo .*", page, re.MULTILINE)]
    notices = [line for done in said for line in done.stderr.splitlines()]
    assert notices and all(
        re.search(r"names the outside module (my_project|adversarial)\.", line) for line in notices
    ), notices
    assert any("label: square" in done.stdout for done in said)
    for name, score in (("small_net", "top1"), ("packed", "top1"), ("sounds", "accuracy")):
        assert json.loads((environment.home / "runs" / name / "summary.json").read_bytes())["metrics"][score] > 0.85
    last = json.loads((environment.home / "runs" / "ring" / "metrics.jsonl").read_bytes().splitlines()[-1])
    assert last["step"] == 3000 and 1.6 < last["log/radius"] < 2.4

    (environment.home / "tones" / "train" / "sine" / "0.wav").write_bytes(b"RIFF")
    checked = environment.run("zoo", "check", "-c", "my_project/sounds.yaml", "--data", "tones", "--json")
    assert json.loads(checked.stdout)["splits"]["train"]["skipped"] == {"unusable sound": 1}

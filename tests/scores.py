"""For comparing a run's scores with those of an export, a file of results or an earlier release."""


def without_loss(scores):
    return {name: value for name, value in scores.items() if name != "loss"}

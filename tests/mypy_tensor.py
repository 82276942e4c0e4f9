"""A mypy plugin, so that a misspelt method of a tensor is found.

Paddle's stub gives `Tensor` a `__getattribute__`, from which mypy concludes that every name exists.
"""

from collections.abc import Callable

from mypy.plugin import ClassDefContext, Plugin


def _drop_getattribute(context: ClassDefContext) -> None:
    for base in context.cls.info.mro:
        if base.module_name == "paddle.tensor.tensor":
            base.names.pop("__getattribute__", None)


class _TensorPlugin(Plugin):
    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return _drop_getattribute if fullname == "paddle.tensor.tensor.AbstractTensor" else None


def plugin(version: str) -> type[Plugin]:
    return _TensorPlugin

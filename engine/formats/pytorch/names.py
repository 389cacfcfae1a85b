"""Turns a document's names, which are letters, digits, `_` and `-`, into Python's."""

import keyword
import re
from collections.abc import Iterable

from engine.formats.pytorch.helpers import HELPERS

# What the generated code reads, and so nothing of the user's may hide.
_IN_USE = frozenset(
    {"torch", "nn", "F", "Model", "self", "super", "range", "batch", "layer", "state", *HELPERS}
)
_OF_EVERY_MODULE = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu
    load_state_dict modules mtia named_buffers named_children named_modules named_parameters parameters
    register_backward_hook register_buffer register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter register_state_dict_post_hook
    register_state_dict_pre_hook requires_grad_ set_extra_state set_submodule share_memory state_dict to
    to_empty train training type xpu zero_grad""".split()  # noqa: SIM905
)


class Names:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = _IN_USE) -> None:
        self._taken = set(taken)

    def new(self, request: str, prefix: str = "layer_") -> str:
        """Returns an unused identifier. `prefix` goes before a name that does not start with a letter."""
        stem = request.replace("-", "_").lstrip("_")
        stem = stem if stem[:1].isalpha() else prefix + stem
        is_reserved = keyword.iskeyword(stem) or stem in _IN_USE & self._taken
        name, number = f"{stem}_" if is_reserved else stem, 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def copy(self) -> "Names":
        return Names(self._taken)

    def reserve(self, *names: str) -> None:
        self._taken.update(names)


def class_name(block: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", block))


def module_names(names: Iterable[str]) -> dict[str, str]:
    """Returns each layer's attribute: its own name, which its tensors keep, unless `nn.Module` needs that."""
    kept = {name: name not in _OF_EVERY_MODULE and not name.startswith("_") for name in names}
    fresh = Names({*kept, *_OF_EVERY_MODULE})
    return {name: name if is_kept else fresh.new(f"{name}_layer") for name, is_kept in kept.items()}


def is_attribute(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def reach(owner: str, path: str) -> str:
    """Returns the expression for a submodule."""
    if all(map(is_attribute, path.split("."))):
        return f"{owner}.{path}"
    return f'{owner}.get_submodule("{path}")'

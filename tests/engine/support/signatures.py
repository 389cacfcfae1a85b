"""Holds a stand-in to the real signature. Compiled callables have theirs in a docstring."""

import functools
import inspect
import re
from inspect import Parameter


def signature_of(real):
    return _signature_of(getattr(real, "__func__", real))


@functools.cache
def _signature_of(real):
    try:
        return inspect.signature(real.__init__ if inspect.isclass(real) and _is_python(real) else real)
    except ValueError:
        listed = re.search(rf"{real.__name__}\((?!\*args)(.*)\)", real.__doc__)[1]
    parameters, kind = [], Parameter.POSITIONAL_OR_KEYWORD
    for part in filter(None, re.sub(r"\(.*?\)|\[.*?\]|<.*?>", "", listed).split(", ")):
        if part == "*":
            kind = Parameter.KEYWORD_ONLY
            continue
        name = re.split("[:=]", part)[0].split()[-1]
        parameters.append(Parameter(name, kind, default=None if "=" in part else Parameter.empty))
    return inspect.Signature(parameters)


def _is_python(real):
    return not inspect.ismethoddescriptor(real.__init__) or hasattr(real.__init__, "__code__")


def like(real):
    def decorate(function):
        @functools.wraps(function)
        def checked(*args, **keywords):
            signature = signature_of(real)
            # A class's docstring leaves `self` out, as does a module's function.
            signature.bind(*args["self" not in signature.parameters :], **keywords)
            return function(*args, **keywords)

        return checked

    return decorate

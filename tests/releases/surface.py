"""What programs are written against, as lists of names. A release may take away none that its docs show."""

import inspect
import json
import re
from pathlib import Path

import typer

import engine
import layersmith
from app.api import create_app
from app.api.common import INTERNAL_ROUTE
from app.api.options import get_job_options
from app.cli.main import cli
from app.settings import Settings
from engine import document, train
from engine.fields import schema_of
from engine.layers.standard import LAYER_TYPES

# docs/engine.md and docs/python.md say the same.
MODULES = {
    layersmith: layersmith.__all__,
    engine: engine.__all__,
    engine.layers: engine.layers.__all__,
    engine.ops: engine.ops.__all__,
    document: ["Binding", "setup", "templates"],
    train: [
        *("Diverged", "Examples", "Trainer"),
        *(f"make_{what}" for what in ("clipping", "early_stopping", "loss", "optimizer", "schedule")),
    ],
}
MEMBERS = {
    layersmith.Workbench: "close fit request submit sweep upload url",
    layersmith.Checkpoint: "delete download embed evaluate generate name predict predict_file quantize "
    "refresh rename signature url",
    layersmith.Classifier: "checkpoint_ fit predict predict_log_proba predict_proba",
    layersmith.Regressor: "checkpoint_ fit predict",
    layersmith.Job: "best cancel history pause resume strong_baseline wait",
    layersmith.Sweep: "best cancel pause results resume wait",
    engine.Layer: "clear_grads eval get_states init_scope initialize name named_layers "
    "named_params output_shape params register_persistent serialize set_states setup train within_init_scope",
    engine.Parameter: "initialize name",
    engine.Tensor: "astype backward dtype name ndim numpy reshape shape size transpose",
    engine.Graph: "add_to_collection as_default as_graph_def control_dependencies device "
    "disable_eager_execution enable_eager_execution executing_eagerly get_collection get_node "
    "get_tensor_by_name name_scope parse_from_string reset run variable variable_scope",
    train.Trainer: "advance epoch restore state weights",
    train.Predictor: "run",
}
CONTRIBUTORS_PAGES = {"architecture", "development", "page"}
NEEDS = " needs"
"""Ends the keys of the lists that may not grow, since an older program would not send a new name."""


def surface():
    app = create_app(Settings(Path("unused")))
    parts = (*_routes(app.openapi()), *_commands(), *_settings(), *_python())
    return {key: sorted(set(names)) for key, names in parts}


def kept_text():
    return json.dumps({key: " ".join(names) for key, names in surface().items()}, indent=0) + "\n"


def undocumented(kept, checkout):
    """Returns the fields of replies and the Python arguments that no user doc has in code font.

    The docs promise requests, options, layers and settings as wholes, so those are never among them.
    """
    pages = [checkout / "README.md", *(checkout / "docs").glob("*.md")]
    text = " ".join(page.read_text("utf-8") for page in pages if page.stem not in CONTRIBUTORS_PAGES)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    names = {word for key in kept if _is_by_name(key) for name in kept[key].split() for word in _words(name)}
    return names - set(re.findall(r"\w+", code))


def broken_promises(kept, now, unpromised):
    for key, text in kept.items():
        then = {name for name in text.split() if not (_is_by_name(key) and _words(name) & unpromised)}
        if key not in now:
            yield f"{key}: gone"
        elif key.endswith(NEEDS) and (more := set(now[key]) - then):
            yield f"{key}: now also {', '.join(sorted(more))}"
        elif not key.endswith(NEEDS) and (lost := then - set(now[key])):
            yield f"{key}: lost {', '.join(sorted(lost))}"


def _is_by_name(key):
    return " gives " in key or (" " not in key and "." in key)


def _words(name):
    """Returns the parts of a field's path. A fixed choice is promised with its field."""
    return set(name.partition("=")[0].split("."))


def _routes(openapi):
    schemas = openapi["components"]["schemas"]
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            if INTERNAL_ROUTE.items() <= route.items():
                continue
            key, parameters = f"{method.upper()} {path}", route.get("parameters", [])
            asked = {
                "properties": {each["name"]: each["schema"] for each in parameters},
                "required": [each["name"] for each in parameters if each["required"]],
            }
            sent = {"anyOf": [asked, *_bodies(route.get("requestBody", {}))]}
            yield f"{key} takes", _fields(sent, schemas)
            yield key + NEEDS, _fields(sent, schemas, required=True)
            for status, reply in route["responses"].items():
                if status.startswith("2"):
                    yield f"{key} gives {status}", _fields({"anyOf": _bodies(reply)}, schemas)


def _bodies(message):
    return [each.get("schema", {}) for each in message.get("content", {}).values()]


def _fields(schema, schemas, path="", required=False):
    """Each by its dotted path, and each of its fixed choices as `path=choice`."""
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if not required:
        yield from (f"{path}={choice}" for choice in schema.get("enum", ()))
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _fields(inner, schemas, path, required)
    for name, inner in schema.get("properties", {}).items():
        if not required or name in schema.get("required", ()):
            yield (place := f"{path}.{name}".removeprefix("."))
            yield from _fields(inner, schemas, place, required)


def _commands():
    for name, command in typer.main.get_command(cli).commands.items():
        yield (
            f"layersmith {name}",
            [
                word
                for each in command.params
                if not each.hidden
                for word in (*each.opts, each.envvar)
                if word
            ],
        )


def _settings():
    """Those that the OpenAPI document has as free objects."""
    options = get_job_options()
    for group in ("optimizers", "losses", "schedules"):
        for each in options.pop(group):
            yield f"{group} {each['type']}", _fields(each["config"], {})
    for name, schema in options.items():
        yield name, _fields(schema, {})
    for name, kind in LAYER_TYPES.items():
        yield f"layer {name}", _fields(schema_of(kind), {})
    yield "templates", [each["name"] for each in document.templates()]


def _python():
    for module, names in MODULES.items():
        for name in names:
            yield f"{module.__name__}.{name}", _arguments(getattr(module, name))
    for kind, names in MEMBERS.items():
        for name in names.split():
            yield f"{kind.__name__}.{name}", _arguments(getattr(kind, name))


def _arguments(thing):
    """Of a function. A layer's are its settings, and the examples in docs/engine.md hold other classes'."""
    if not (inspect.isroutine(thing) and callable(thing)):
        return []
    return [name for name in inspect.signature(thing).parameters if name != "self"]

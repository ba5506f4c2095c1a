"""The stored form of models and results: one zip of JSON and arrays, never a pickle.

A dataclass is stored under its class name and field names, which are therefore part of the format.
"""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from uplift.errors import UpliftError

FORMAT = 1
_CLASSES = {
    "estimate": "Estimate",
    "evaluation.curves": "Evaluation Peak",
    "learn.basis": "Joint",
    "learn.blend": "Standing",
    "learn.crossfit": "Regression",
    "learn.diagnostics": "ArmDiagnostics Balance",
    "learn.drift": "Drift Profile",
    "learn.effects": "Crossed Direct Effect Fitted Pooled Separate",
    "learn.evidence": "Evidence",
    "learn.explain": "Driver",
    "learn.features": "Number Text",
    "learn.outcomes": "Outcomes",
    "learn.rules": "Condition Rule",
    "learn.smooth": "Smooth",
    "learn.trees": "Trees",
    "decide.preview": "Outlook Preview Power",
    "review.result": "Group Review",
}
_MODULES = {
    name: f"uplift.{module}" for module, names in _CLASSES.items() for name in names.split()
}


def dumps(value: Any) -> bytes:
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}  # Parts of a model share arrays, which are stored once.

    def tagged(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            arrays[name := names.setdefault(id(item), str(len(names)))] = item
            return {"$": "array", "name": name}
        if isinstance(item, pd.DataFrame):
            return {"$": "frame", "columns": [[name, item[name].to_numpy()] for name in item]}
        if is_dataclass(item) and type(item).__name__ in _MODULES:
            return {
                "$": type(item).__name__,
                **{f.name: getattr(item, f.name) for f in fields(item)},
            }
        raise UpliftError(f"A {type(item).__name__} cannot be stored.")

    document = json.dumps({"format": FORMAT, "value": value}, default=tagged)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("contents.json", document)
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    if not zipfile.is_zipfile(io.BytesIO(data)):
        raise UpliftError("These bytes are not something that uplift stored.")
    with np.load(io.BytesIO(data), allow_pickle=False) as bundle:
        document = bundle["contents.json"]
        if (found := json.loads(document)["format"]) > FORMAT:
            raise UpliftError(f"This was stored in format {found} by a newer uplift. Upgrade.")

        def build(item: dict[str, Any]) -> Any:
            match item.pop("$", None):
                case None:
                    return item
                case "array":
                    return bundle[item["name"]]
                case "frame":
                    return pd.DataFrame(dict(item["columns"]))
                case name:
                    return getattr(import_module(_MODULES[name]), name)(**item)

        return json.loads(document, object_hook=build)["value"]

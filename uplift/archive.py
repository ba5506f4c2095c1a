"""The stored form of models and results: one zip of JSON and arrays, never a pickle.

A dataclass is stored as its tag and its fields. A class may move or be renamed if its tag stays.
A new field needs a default; a renamed or removed one needs an upgrade.
"""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from uplift import formats
from uplift.errors import UpliftError

# Named, not imported: reading a review should not load XGBoost.
_CLASSES = {
    "arm_diagnostics": "uplift.learn.evidence.diagnostics:ArmDiagnostics",
    "balance": "uplift.learn.evidence.diagnostics:Balance",
    "candidate_score": "uplift.learn.effects.blend:CandidateScore",
    "condition": "uplift.learn.evidence.rules:Condition",
    "delivery_rates": "uplift.review.result:DeliveryRates",
    "direct_effect": "uplift.learn.effects.fitted:DirectEffect",
    "drift": "uplift.learn.evidence.drift:Drift",
    "driver": "uplift.learn.evidence.explain:Driver",
    "effect": "uplift.learn.effects.fitted:Effect",
    "estimate": "uplift.estimate:Estimate",
    "evaluation": "uplift.evaluation.curves:Evaluation",
    "evidence": "uplift.learn.evidence.held_out:Evidence",
    "feature_summary": "uplift.campaign.inputs:FeatureSummary",
    "fitted": "uplift.learn.effects.fitted:Fitted",
    "follow_up": "uplift.review.result:FollowUp",
    "group": "uplift.review.result:Group",
    "id_spelling": "uplift.campaign.ids:IdSpelling",
    "inputs": "uplift.campaign.inputs:Inputs",
    "joint": "uplift.learn.regression.basis:Joint",
    "large_amounts": "uplift.amounts:LargeAmounts",
    "leaning": "uplift.learn.evidence.rules:Leaning",
    "number": "uplift.learn.features:Number",
    "other_outcome": "uplift.review.result:OtherOutcome",
    "outcomes": "uplift.learn.effects.outcomes:Outcomes",
    "outlook": "uplift.decide.preview:Outlook",
    "peak": "uplift.evaluation.curves:Peak",
    "power": "uplift.decide.preview:Power",
    "preview": "uplift.decide.preview:Preview",
    "profile": "uplift.learn.evidence.drift:Profile",
    "regression": "uplift.learn.regression.crossfit:Regression",
    "review": "uplift.review.result:Review",
    "rule": "uplift.learn.evidence.rules:Rule",
    "s_effect": "uplift.learn.effects.fitted:SEffect",
    "share": "uplift.later:Share",
    "smooth": "uplift.learn.regression.smooth:Smooth",
    "t_effect": "uplift.learn.effects.fitted:TEffect",
    "terms": "uplift.learn.regression.terms:Terms",
    "text": "uplift.learn.features:Text",
    "trees": "uplift.learn.regression.trees:Trees",
    "x_effect": "uplift.learn.effects.fitted:XEffect",
}
_TAGS = {path: tag for tag, path in _CLASSES.items()}


def _tags_for_class_names(item: dict[str, Any]) -> dict[str, Any]:
    """Format 1 to 2."""
    renamed = {
        "ArmDiagnostics": "arm_diagnostics",
        "Crossed": "x_effect",
        "Direct": "direct_effect",
        "Pooled": "s_effect",
        "Separate": "t_effect",
        "Standing": "candidate_score",
    }
    return item | {"$": renamed.get(item["$"], item["$"].lower())}


_UPGRADES = [_tags_for_class_names]
"""Each is given every tagged object in turn, innermost first."""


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
        kind = type(item)
        if is_dataclass(item) and (tag := _TAGS.get(f"{kind.__module__}:{kind.__name__}")):
            return {"$": tag, **{f.name: getattr(item, f.name) for f in fields(item)}}
        raise UpliftError(f"A {kind.__name__} cannot be stored.")

    document = json.dumps({"format": formats.current(_UPGRADES), "value": value}, default=tagged)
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
        found = json.loads(document)["format"]

        def build(item: dict[str, Any]) -> Any:
            if "$" not in item:
                return item
            item = formats.upgraded(item, found, _UPGRADES)
            match item.pop("$"):
                case "array":
                    return bundle[item["name"]]
                case "frame":
                    return pd.DataFrame(dict(item["columns"]))
                case tag:
                    return resolve_name(_CLASSES[tag])(**item)

        return json.loads(document, object_hook=build)["value"]


def holds_text(data: bytes, text: str) -> bool:
    """Whether `text` is one of the strings stored."""
    with zipfile.ZipFile(io.BytesIO(data)) as bundle:
        return json.dumps(text).encode() in bundle.read("contents.json")

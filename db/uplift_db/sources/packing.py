"""Features on the wire, with numbers four to a field.

Postgres and the driver both pay by the field, and a line segment is the built-in type that holds
most doubles. Reading this way takes half the time.
"""

import numpy as np
import pyarrow as pa

from uplift_db.sources.catalog import Column


class Packing:
    def __init__(self, features: dict[str, Column]) -> None:
        self.features = features
        self.texts = [name for name, each in features.items() if each.kind in ("text", "uuid")]
        self.numbers = [name for name in features if name not in self.texts]

    def expressions(self) -> list[str]:
        sql = {name: column.feature() for name, column in self.features.items()}
        numbers = [f"coalesce({sql[name]}::float8, 'NaN')" for name in self.numbers]
        numbers += ["0"] * (-len(numbers) % 4)
        segments = [
            "lseg(point({}, {}), point({}, {}))".format(*numbers[start : start + 4])
            for start in range(0, len(numbers), 4)
        ]
        return [*(sql[name] for name in self.texts), *segments]

    def unpack(self, columns: list[pa.ChunkedArray]) -> pa.Table:
        """What `expressions` gave, as text and single precision. NaN becomes NULL."""
        found = dict(zip(self.texts, columns, strict=False))
        numbers = (values for field in columns[len(self.texts) :] for values in _four(field))
        for name, values in zip(self.numbers, numbers, strict=False):
            missing = np.isnan(values)
            found[name] = pa.array(values, mask=missing if missing.any() else None)
        return pa.table({name: found[name] for name in self.features})


def _four(field: pa.ChunkedArray) -> np.ndarray:
    data = field.combine_chunks().buffers()[2] or b""
    with np.errstate(over="ignore"):
        return np.frombuffer(data, ">f8", 4 * len(field)).reshape(-1, 4).T.astype(np.float32, "C")

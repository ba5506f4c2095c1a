"""Predicting on this machine's cores, or on a Dask cluster."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from uplift.errors import Interrupted, UpliftError
from uplift_db.settings import scratch
from uplift_db.store import chunks

if TYPE_CHECKING:
    from uplift.learn.effects.fitted import Fitted, Prediction


@dataclass(frozen=True)
class Workers:
    predict: Callable[[pa.Table], Prediction]
    width: int = 0


@contextmanager
def workers(fitted: Fitted, payload: bytes) -> Iterator[Workers]:
    """This machine's cores, or the cluster at `UPLIFT_DASK_ADDRESS`."""
    if not (address := os.environ.get("UPLIFT_DASK_ADDRESS")):
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            yield Workers(lambda table: fitted.predict(table, parallel=False))
        return
    try:
        from prefect_dask import PrefectDaskClient
    except ImportError:
        raise UpliftError("UPLIFT_DASK_ADDRESS needs the extra uplift-campaigns[dask].") from None
    try:
        client = PrefectDaskClient(address, timeout=15, set_as_default=False)
        client.wait_for_workers(1, timeout=120)
    except (OSError, ValueError) as error:
        raise Interrupted(f"No Dask cluster with workers at {address}: {error}") from None
    with client, tempfile.TemporaryDirectory(dir=scratch()) as folder:
        model = Path(folder, "model.zip")
        model.write_bytes(payload)
        # Workers may run as another user of this group; the folder's name cannot be guessed.
        Path(folder).chmod(0o750)

        def predict(table: pa.Table) -> Prediction:
            shard = Path(folder, f"{uuid.uuid4()}.parquet")
            shard.write_bytes(chunks.pack(table))
            prediction: Prediction = client.submit(predict_file, model, shard).result()
            shard.unlink()
            return prediction

        yield Workers(predict, sum(client.nthreads().values()) + 1)


def predict_file(model: Path, shard: Path) -> Prediction:
    """What a Dask worker runs."""
    if not shard.exists():
        raise UpliftError(f"A Dask worker cannot see {shard.parent}; share it at the same path.")
    return _load(model).predict(chunks.unpack(shard.read_bytes()), parallel=False)


@lru_cache(1)
def _load(model: Path) -> Fitted:
    from uplift.learn.estimators import UpliftModel

    return UpliftModel.from_bytes(model.read_bytes()).fitted_

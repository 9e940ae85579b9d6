"""Opening a chain on the best back end, for `Pipeline` and the commands alike."""

from collections.abc import Sequence
from pathlib import Path

from echosight_export.engines import cached_engine
from echosight_runtime.chain import Chain
from echosight_runtime.models.backends.choice import BackendName, PrecisionChoice, open_backend
from echosight_runtime.models.bundle import Bundle


def open_chain(
    bundle: Path | str | None = None,
    backend: BackendName = "auto",
    threads: int | None = None,
    estimators: Sequence[str] | None = None,
    precision: PrecisionChoice = "auto",
) -> Chain:
    models = Bundle.load(bundle)
    return Chain(
        models, open_backend(models, backend, cached_engine, precision), threads, estimators
    )

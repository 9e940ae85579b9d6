"""Opening each of a bundle's networks in the fastest form that gives its known answers."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from threading import Lock
from typing import Any, Literal, NamedTuple, get_args

from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.models.backends.onnx_runtime import OnnxRunner
from echosight_runtime.models.backends.reference import ReferenceRunner
from echosight_runtime.models.backends.runner import BATCH_SIZES, NotFiniteError, Runner
from echosight_runtime.models.backends.tensorrt import (
    EngineSource,
    TensorRtRunner,
    import_cuda,
    import_tensorrt,
)
from echosight_runtime.models.bundle import Bundle, KnownAnswers, NetworkName, Precision
from echosight_runtime.models.known_answers import check_answers

BackendName = Literal["auto", "onnxruntime", "tensorrt"]
PrecisionChoice = Literal["auto", "int8", "float16", "float32"]
"""The first precision to try. With `auto` it is the narrowest that kept its accuracy on export."""
EngineBuilder = Callable[[Bundle, NetworkName, Precision], EngineSource]
log = logging.getLogger("echosight.backend")

_WIDENING: tuple[Precision, ...] = ("int8", "float16", "float32")


class _WrongAnswersError(BackendError):
    """A network ran, but not as it did in torch."""


class _Candidate(NamedTuple):
    kind: type[Runner]
    precision: Precision
    start: Callable[..., Runner]


class Backend:
    """A bundle's networks. None is handed out before it has given its known answers."""

    def __init__(
        self,
        bundle: Bundle,
        engines: EngineBuilder | None,
        precision: PrecisionChoice,
        reason: str,
        needs_gpu: bool,
    ) -> None:
        """Without `engines`, only the CPU is used."""
        self._bundle, self._engines, self._precision = bundle, engines, precision
        self._reason, self._needs_gpu = reason, needs_gpu
        self._runners: dict[NetworkName, Runner] = {}
        self._opening, self._closed = Lock(), False
        self.fallbacks: list[str] = []
        """For each network that does not run as was first tried: how it does, and why."""
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.extractor, self.judge = self.runner("extractor"), self.runner("judge")
            on_failure.pop_all()

    @property
    def detector(self) -> Runner:
        """Opened when first used, so that work on ready-made chips does not pay for it."""
        return self.runner("detector")

    @property
    def name(self) -> str:
        names = [runner.backend for runner in list(self._runners.values())]
        return "tensorrt" if "tensorrt" in names else names[0]

    @property
    def reason(self) -> str:
        """Why this one was taken."""
        return "; ".join([self._reason, *self.fallbacks])

    def runner(self, name: NetworkName) -> Runner:
        if name not in self._runners:
            with self._opening:
                if self._closed:
                    raise BackendError("the pipeline has been closed")
                if name not in self._runners:
                    self._runners[name] = self._first_sound(name)
        return self._runners[name]

    def close(self) -> None:
        with self._opening, ExitStack() as closing:
            self._closed = True
            for runner in self._runners.values():
                closing.callback(runner.close)

    def _first_sound(self, name: NetworkName) -> Runner:
        known, any_ran = self._bundle.known_answers(name), False
        faults: dict[str, list[str]] = {}
        for kind, precision, start in self._candidates(name):
            if self._needs_gpu and kind is not TensorRtRunner and not any_ran:
                break  # TensorRT was asked for, and does not work at all
            try:
                runner = _proven(start(), known)
            except BackendError as error:
                any_ran |= isinstance(error, _WrongAnswersError | NotFiniteError)
                faults.setdefault(str(error), []).append(f"{kind.backend} {precision}")
                continue
            if faults:
                self.fallbacks.append(
                    f"the {name} fell back to {runner.description} ({_listed(faults)})"
                )
                log.warning("%s", self.fallbacks[-1])
            return runner
        raise BackendError(f"the {name} cannot be run ({_listed(faults)})")

    def _candidates(self, name: NetworkName) -> Iterator[_Candidate]:
        network, sizes = self._bundle.network(name), BATCH_SIZES[name]
        folder = self._bundle.holder(name).folder

        def candidate(kind: Any, source: object, precision: Precision, batch: int) -> _Candidate:
            return _Candidate(kind, precision, partial(kind, source, network, precision, batch))

        if self._engines:
            first = network.tensorrt_precision if self._precision == "auto" else self._precision
            for precision in _WIDENING[_WIDENING.index(first) :]:
                engine = self._engines(self._bundle, name, precision)
                yield candidate(TensorRtRunner, engine, precision, sizes.gpu)
        if network.cpu_graph != network.graph and self._precision in ("auto", "int8"):
            yield candidate(OnnxRunner, folder / network.cpu_graph, "int8", sizes.cpu)
        for kind in (OnnxRunner, ReferenceRunner):
            yield candidate(kind, folder / network.graph, "float32", sizes.cpu)


def open_backend(
    bundle: Bundle,
    wanted: BackendName,
    engines: EngineBuilder | None,
    precision: PrecisionChoice = "auto",
) -> Backend:
    for setting, value, kind in (
        ("backend", wanted, BackendName),
        ("precision", precision, PrecisionChoice),
    ):
        if value not in get_args(kind):
            raise InputError(f"{setting} is {value!r}; expected {', '.join(get_args(kind))}")
    reason = "a GPU is ready" if wanted == "auto" else "it was asked for"
    if wanted == "onnxruntime":
        engines = None
    else:
        try:
            import_cuda()  # first, because it fails far sooner than TensorRT loads
            import_tensorrt()
            if engines is None:
                raise BackendError("no engine builder was given")
        except BackendError as error:
            if wanted == "tensorrt":
                raise
            engines, reason = None, str(error)
    backend = Backend(bundle, engines, precision, reason, needs_gpu=wanted == "tensorrt")
    device = "GPU" if backend.name == "tensorrt" else "CPU"
    log.info("running on the %s with %s (%s)", device, backend.name, reason)
    return backend


def _listed(faults: dict[str, list[str]]) -> str:
    return "; ".join(f"{', '.join(tried)}: {fault}" for fault, tried in faults.items())


def _proven(runner: Runner, known: KnownAnswers) -> Runner:
    with ExitStack() as on_failure:
        on_failure.callback(runner.close)
        agreement = check_answers(runner, known)
        if not agreement.passed:
            raise _WrongAnswersError(agreement.detail)
        on_failure.pop_all()
    return runner

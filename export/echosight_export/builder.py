"""Building one TensorRT engine. The calls are those that 10.3, 11 and tensorrt-rtx share."""

from pathlib import Path
from typing import Any

from echosight_runtime.errors import BackendError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.models.backends.runner import INPUT, BatchSizes
from echosight_runtime.models.backends.tensorrt import checked, reporting_failures
from echosight_runtime.models.bundle import Network

WORKSPACE_BYTES = 2**29  # a Jetson's GPU shares its memory with everything else


@reporting_failures()
def build_engine(
    trt: Any, graph: bytes, described: Network, batches: BatchSizes, timing_cache: Path
) -> bytes:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    # The flag's value differs between versions, so it is looked up and never written down.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = checked(builder.create_network(flags), "creating a network")
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot parse the graph: {errors}")
    config = checked(builder.create_builder_config(), "creating a builder configuration")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    # Left on, it rounds the inputs of every float32 product to 10 bits, BDC's among them.
    config.clear_flag(trt.BuilderFlag.TF32)
    profile = builder.create_optimization_profile()
    largest = (described.channels, *described.window_px)
    least = (described.channels, *(described.multiple_px or side for side in described.window_px))
    profile.set_shape(INPUT, (1, *least), (batches.usual, *largest), (batches.gpu, *largest))
    if config.add_optimization_profile(profile) < 0:
        raise BackendError("TensorRT refused the batch profile")
    timings = config.create_timing_cache(
        timing_cache.read_bytes() if timing_cache.exists() else b""
    )
    if timings is None or not config.set_timing_cache(timings, False):  # damaged, or foreign
        timings = checked(config.create_timing_cache(b""), "creating a timing cache")
        checked(config.set_timing_cache(timings, False), "attaching a timing cache")
    engine = checked(builder.build_serialized_network(network, config), "building the engine")
    if (measured := timings.serialize()) is not None:
        with whole_file(timing_cache) as draft:
            draft.write_bytes(bytes(measured))
    return bytes(engine)

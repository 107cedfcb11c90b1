"""Running jobs on a Ray cluster, whose machines see the data and the output folder at the same paths."""

import logging
import os
from collections.abc import Generator, Sequence

from edgeunidg.bench.domainbed.jobs import Job, Result, execute
from edgeunidg.errors import UserError, first_line

_RETRIES = 3  # after a worker's death; a job's own error is not retried


class Cluster:
    def __init__(self, address: str, device: str, gpu_share: float) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if device not in ("auto", "cpu", "cuda"):
            raise UserError(f"Ray chooses each job's GPU, so --device {device} cannot be used. Give auto, cpu or cuda.")
        if not 0 < gpu_share <= 1:
            raise UserError(f"The GPU share is {gpu_share}. Give a number above 0 and up to 1, such as 0.5.")
        try:
            import ray
        except ImportError as error:
            raise UserError("--ray needs Ray. Install it with `pip install 'edgeunidg[ray]'`.") from error
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ValueError, RuntimeError, OSError, ray.exceptions.RayError) as error:
            raise UserError(f"Cannot reach Ray at {address}: {first_line(error)}. Check `ray status`.") from error
        self._ray = ray
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        self.device = ("cuda" if has_gpus else "cpu") if device == "auto" else device
        if self.device == "cuda" and not has_gpus:
            logging.getLogger(__name__).warning("The cluster has no GPU yet. The jobs will wait for one.")
        share = gpu_share if self.device == "cuda" else 0
        self._execute = ray.remote(num_gpus=share, max_retries=_RETRIES)(execute)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Result], None, None]:
        running = {self._execute.remote(job, job.key()): job for job in jobs}
        while running:
            (done,), _ = self._ray.wait(list(running))
            try:
                result = self._ray.get(done)
            except self._ray.exceptions.RayError as error:
                result = {"error": f"Ray could not run it ({type(error).__name__}): {first_line(error)}."}
            yield running.pop(done), result

    def close(self) -> None:
        self._ray.shutdown()

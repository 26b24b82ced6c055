"""Loggers for TensorBoard, MLflow and Weights & Biases. Each gives an agent one run there."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlnb.backend.extras import missing_extra
from rlnb.records.log import Log, LoggedRun


@dataclass(frozen=True)
class TensorBoard:
    """TensorBoard shows each folder as a run, so each agent gets its own: PPO_1, PPO_2..."""

    folder: str

    @contextlib.contextmanager
    def __call__(self, run: LoggedRun) -> Iterator[Log]:
        try:
            from tensorboard.summary import Writer
        except ImportError:
            raise missing_extra("tensorboard_log", "tensorboard") from None
        if (folder := Path(self.folder).expanduser().resolve()) not in run.memo:
            run.memo[folder] = _new_folder(folder, run.algorithm)

        def log(step: int, numbers: dict[str, float]) -> None:
            for name, value in numbers.items():
                writer.add_scalar(name, value, step)

        with contextlib.closing(Writer(str(run.memo[folder]))) as writer:
            yield log


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):  # of two that start at once, one fails
            (folder := parent / f"{name}_{number}").mkdir()
            break
    return folder


@dataclass(frozen=True)
class MLflow:
    """For `logger=`. Without a `tracking_uri`, it writes wherever MLflow is set up to."""

    tracking_uri: str | None = None
    experiment: str = "rlnb"

    @contextlib.contextmanager
    def __call__(self, run: LoggedRun) -> Iterator[Log]:
        try:
            from mlflow import MlflowClient
            from mlflow.entities import Metric, Param
        except ImportError:
            raise missing_extra("rlnb.MLflow", "mlflow") from None
        client = MlflowClient(self.tracking_uri)
        if self not in run.memo:
            name = f"{run.algorithm} on {run.task}, seed {run.settings['seed']}"
            run.memo[self] = client.create_run(self._experiment(client), run_name=name).info.run_id
            client.log_batch(
                run.memo[self], params=[Param(k, str(x)) for k, x in run.settings.items()]
            )
        run_id, sent_at = run.memo[self], time.time()
        waiting: list[Metric] = []
        keys: dict[str, str] = run.memo.setdefault((self, "keys"), {})

        def log(step: int, numbers: dict[str, float]) -> None:
            nonlocal sent_at
            now = time.time()
            for name, value in numbers.items():
                if name not in keys:
                    keys[name] = _mlflow_key(name, keys.values())
                waiting.append(Metric(keys[name], value, int(1000 * now), step))
            if now > sent_at + 2:  # each write is slow, however little it holds
                client.log_batch(run_id, waiting)
                waiting[:], sent_at = [], time.time()

        client.update_run(run_id, "RUNNING")
        status = "FAILED"
        try:
            try:
                yield log
            finally:
                client.log_batch(run_id, waiting)
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            client.set_terminated(run_id, status)

    def _experiment(self, client: Any) -> str:
        from mlflow.exceptions import MlflowException

        if client.get_experiment_by_name(self.experiment) is None:
            with contextlib.suppress(MlflowException):  # another worker of a sweep was first
                client.create_experiment(self.experiment)
        return client.get_experiment_by_name(self.experiment).experiment_id


def _mlflow_key(name: str, taken: Collection[str]) -> str:
    """MLflow refuses most punctuation, and names that it could not use as a file's path."""
    key = re.sub(r"[^\w\-. :/]", "_", name)
    key = "/".join(part if part.strip(".") else "_" for part in key.split("/"))
    while key in taken:
        key += "_"
    return key


class WandB:
    """For `logger=`. The keywords go to `wandb.init`, such as `project=` and `mode="offline"`."""

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords

    @contextlib.contextmanager
    def __call__(self, run: LoggedRun) -> Iterator[Log]:
        try:
            import wandb
        except ImportError:
            raise missing_extra("rlnb.WandB", "wandb") from None
        options = {
            "id": run.memo.setdefault("wandb", os.urandom(6).hex()),
            "name": f"{run.algorithm} on {run.task}, seed {run.settings['seed']}",
            "project": "rlnb",
            "resume": "allow",
            "reinit": "create_new",  # so that several agents can log at once
        }
        config = run.settings | self.keywords.get("config", {})
        session = wandb.init(**options | self.keywords | {"config": config})
        exit_code = 1  # failed
        try:
            session.define_metric("*", step_metric="step")
            yield lambda step, numbers: session.log(numbers | {"step": step})
            exit_code = 0
        except KeyboardInterrupt:
            exit_code = 255  # killed
            raise
        finally:
            session.finish(exit_code)

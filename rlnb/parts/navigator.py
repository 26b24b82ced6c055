"""An example of extending a part: a policy whose extra heads learn to predict depth."""

from typing import Any

import numpy as np

from rlnb.backend.frameworks import Tensor, keras
from rlnb.envs.spaces import has_image
from rlnb.maths.losses import depth_loss
from rlnb.memory.rollout import Experience, Rollout
from rlnb.models.navigator import navigator_model
from rlnb.parts.context import Context, HasContext, TaskSpec
from rlnb.parts.policy import Policy
from rlnb.parts.settings import Values, setting


class ActorCritic(Policy):
    """A `Policy`, or the subclass of it that the `architecture` setting names."""

    class Settings(Policy.Settings):
        # fmt: off
        architecture = setting("chain",
            "'navigator' gives the last reward to the first of two LSTMs, and the features, "
            "velocity and last action to the second. It has heads that predict the task's "
            "info['depth'].", choices=("chain", "navigator"), kind="fixed")
        depth_coef = setting(0.0, "The weight of a navigator's depth loss.",
            in_use=lambda config: config.architecture == "navigator", slider=(0, 5))
        # fmt: on

        @classmethod
        def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
            """A preset for one architecture gets what the other one needs."""
            changes = super().adapt_preset(preset, given, python_task)
            if given.get("architecture") == "navigator" and preset["architecture"] != "navigator":
                changes |= {"recurrent": (64, 256), "history_sizes": (1, 1, 1)}
            elif given.get("architecture") == "chain":
                changes["depth_coef"] = 0.0
            return changes

        def check(self: Any) -> None:
            super().check()
            if self.architecture != "navigator":
                if self.depth_coef:
                    raise ValueError(
                        "depth_coef needs architecture='navigator', which predicts depth."
                    )
            elif len(self.recurrent) != 2 or self.cell != "lstm" or not all(self.history_sizes):
                raise ValueError(
                    "architecture='navigator' needs two LSTMs and the last action and reward, as "
                    "with recurrent=(64, 256), history_sizes=(1, 1, 1)."
                )

    def __new__(cls, agent: HasContext, *_: Any, **given: Any) -> "ActorCritic":
        agents_choice = getattr(Context.of(agent).settings, "architecture", None)
        name = given.get("architecture", agents_choice)
        return super().__new__(Navigator if name == "navigator" else cls)


class Navigator(ActorCritic):
    """Its layers are in `models/navigator.py`."""

    def _default_model(self, *design: Any) -> keras.Model:
        depth = self.wanted_info(self._context.task).get("depth")
        return navigator_model(*design, depth_shape=None if depth is None else depth.shape)  # type: ignore[misc]

    def wanted_info(self, task: TaskSpec) -> dict[str, np.ndarray]:
        if not has_image(task.observation_space):
            raise ValueError(f"A navigator needs pictures, and {task.name} gives none.")
        if shape := task.info_shapes.get("depth"):
            return {"depth": np.zeros(shape, np.float32)}
        if self.config.depth_coef:
            raise ValueError(f"depth_coef needs info['depth'], and {task.name} gives none.")
        return {}

    def _train_other_heads(self, outputs: list[Tensor], steps: Rollout | Experience) -> None:
        if outputs:
            loss = depth_loss(outputs, steps.info["depth"], steps.valid)
            self.auxiliary = [self.config.depth_coef * loss], {"depth_loss": loss}

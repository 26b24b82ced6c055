"""The settings that every agent has."""

import math
from typing import Any, Self

from rlnb.adapters.games.players import OtherAgent, Predicts
from rlnb.adapters.games.tree_search import TreeSearch
from rlnb.backend.checks import (
    OPTIONAL_COUNT,
    Choice,
    Named,
    Number,
    convolutions,
    history_sizes,
    one_of,
    plain_data,
    sizes,
    text,
)
from rlnb.envs.reward_terms import TASK_REWARD
from rlnb.maths.keras_optimizers import KerasOptimizer, with_what_it_brings
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.maths.schedules import Linear
from rlnb.parts.reward_weights import names_or_weights, spelt_out, with_every_weight
from rlnb.parts.settings import Settings, Values, setting
from rlnb.records.families import FAMILY, WEIGHT
from rlnb.records.runs import Objective
from rlnb.records.tally import WAYS, Track

_OPTIMIZER = Choice(
    tuple(OPTIMIZERS),
    lambda value: isinstance(value, Optimizer | KerasOptimizer),
    ", or an object such as rlnb.Adam(beta_1=0.8) or keras.optimizers.Nadam(1e-3)",
)
_TRACK = Named(
    one_of(*WAYS), f"{{'cost': 'sum'}}, which says how to sum up an episode: by {', '.join(WAYS)}"
)
SELVES = "pool", "self"  # the opponents that are copies of the agent
_TAKEN = {"step", "reward", "length", "std", "episodes", "worker", "evaluation", "scores"}


def _optional_text(value: Any) -> str | None:
    return value if value is None else text(value)


def _logger(value: Any) -> Any:
    if value is not None and (not callable(value) or isinstance(value, type)):
        raise ValueError("a logger such as rlnb.MLflow(), or None")
    return value


def _opponent(value: Any) -> Any:
    if not isinstance(value, type):
        if isinstance(value, Predicts):
            return OtherAgent(value)
        if callable(value) or isinstance(value, TreeSearch | OtherAgent | None):
            return value
        if isinstance(value, str) and value in (*SELVES, "random"):
            return value
    raise ValueError("'pool', 'self', 'random', a function, an rlnb.TreeSearch or an agent")


def _meets_selves(config: Any) -> bool:
    return config.opponent in SELVES


def _uses_rewards(config: Any) -> bool:
    return not hasattr(config, "teacher_key")


class CommonSettings(Settings):
    # fmt: off
    learning_rate = setting(1e-3, "The size of each gradient step.",
        slider=(1e-6, 1, "log"), steadies="a lower learning_rate")
    gamma = setting(0.99, "What a reward one step later is worth now.",
        high=1, in_use=_uses_rewards, slider=(0, 1, "near 1"))
    max_grad_norm = setting(10.0, "Longer gradients are shortened to this length.",
        check=Number(above=True, optional=True), slider=(0.01, 1000, "log"), advanced=True)
    clip_rewards = setting(None,
        "Learn from rewards clipped to ± this. Reported rewards are never clipped.",
        check=Number(above=True, optional=True), kind="scalar", in_use=_uses_rewards,
        slider=(0.1, 100, "log"), advanced=True)
    reward_terms = setting((),
        "Make the reward a weighted sum of numbers in the task's info: {'sales': 1.0, 'waste': "
        "-0.2}. This keeps their names, and each weight becomes a setting, such as reward__waste.",
        check=names_or_weights, kind="fixed", role="task")
    reward__ = setting(1.0, "The weight of the term NAME in the reward.",
        low=-math.inf, kind="scalar", role="task")
    optimizer = setting("adam",
        "'adam', 'rmsprop', 'sgd', 'adadelta', an object such as rlnb.Adam(beta_1=0.8), or any "
        "Keras optimiser.",
        check=_OPTIMIZER)
    hidden = setting((64, 64), "The sizes of the default model's dense layers.",
        check=sizes, kind="fixed", role="layers")
    convolutions = setting(None,
        "(filters, kernel size, stride) of its layers for pictures, and optionally a size of "
        "max pooling. None is the Nature network's.",
        check=convolutions, kind="fixed")
    pad_pictures = setting(True,
        "It pads a picture whose last rows or columns the strides would otherwise leave out.",
        kind="fixed")
    picture_format = setting("auto",
        "Which axes are a picture's height and width. 'auto' finds them from its shape. "
        "'channels_last' takes the first two, and flattens a Box for which those are too short. "
        "'board' takes the first two of three, however short.",
        choices=("auto", "channels_last", "board"), kind="fixed", tunable=False)
    picture_scale = setting("bounds",
        "'bounds' scales a picture from its space's bounds. 'bytes' takes uint8 to run from 0 to "
        "255, and other types from 0 to 1.",
        choices=("bounds", "bytes"), kind="fixed")
    center_pictures = setting(False,
        "It takes a picture's bytes as (x − 150) / 50, not x / 255. That suits pale scenes.",
        kind="fixed")
    subtract_background = setting(False,
        "It takes each pixel less its mean over training. That suits a camera that stands still.",
        kind="fixed")
    activation = setting("relu", "The activation of its dense layers.",
        choices=("relu", "tanh", "elu", "silu"), kind="fixed")
    normalize_observations = setting(False,
        "Standardise Box observations, pictures apart, by their running mean and variance. Left "
        "out, it is turned on for the default model if they are far from 1 in size.",
        kind="fixed")
    adapt_to_task = setting(True,
        "Fit the settings that you leave out to a task of your own: take the any_task preset, and "
        "turn normalize_observations on where it is needed.",
        kind="fixed", tunable=False)
    detect_softmax = setting(True,
        "Look whether your own model ends in softmax: a policy's is taken as probabilities, and "
        "any other is refused. False takes the outputs as logits or values, whatever they are.",
        kind="fixed", tunable=False)
    mask_source = setting("any",
        "Where a task's action mask counts: in 'any' place that rlnb knows, or only in 'info', as "
        "info['action_mask'].",
        choices=("any", "info"), kind="fixed", tunable=False)
    history_sizes = setting((1, 0, 0),
        "How many of the last observations, actions and rewards the network sees.",
        check=history_sizes, kind="fixed")
    n_envs = setting(1, "How many environments run side by side.", low=1, kind="fixed")
    opponent = setting(None,
        "In a game, whom it trains against: 'pool', which is its earlier selves; 'self', its "
        "latest; 'random'; a function; an rlnb.TreeSearch; or another agent.",
        check=_opponent, kind="shape", tunable=False, in_use=lambda config: bool(config.opponent))
    opponent_epsilon = setting(0.2,
        "The chance that one of its selves moves at random, which shows it more positions.",
        high=1, in_use=_meets_selves)
    pool_every = setting(2000, "Steps between copies of the agent for the pool, and new opponents.",
        low=1, kind="host", in_use=_meets_selves)
    pool_size = setting(8, "The most earlier selves that the pool keeps.",
        low=1, high=1000, kind="fixed", in_use=_meets_selves)
    env_workers = setting(None,
        "How many other processes step some of a Python task's copies, which changes no result. "
        "Left out, a slow task uses all cores. 0 keeps every copy in this process.",
        check=Number(0, whole=True, optional=True), kind="host", role="resource")
    max_episode_steps = setting(None,
        "Truncate episodes at this length, in place of the task's own limit.", tunable=False,
        check=OPTIONAL_COUNT, kind="shape")
    env__ = setting(None, "The task's own NAME.", check=plain_data, kind="task", role="task")
    budget = setting(100_000, "The steps that learn() takes when given none.", low=1, kind="host")
    log_every = setting(500, "Each row of history.updates is the mean over this many steps.",
        low=1, kind="host")
    health_every = setting(50_000,
        "Steps between measurements of the networks' health, which go to history.health.",
        check=OPTIONAL_COUNT, kind="host")
    callback_every = setting(1000, "Steps between calls of the callback.", low=1, kind="host")
    eval_every = setting(None,
        "Steps between evaluations, which go to history.evaluations. With eval_env or in a game, "
        "it is a tenth of the budget unless you set it.",
        check=OPTIONAL_COUNT, kind="host", role="inspection")
    eval_episodes = setting(10, "The episodes in each of those evaluations.", low=1, kind="host")
    eval_epsilon = setting(0.0, "The chance of a random action in them.",
        high=1, kind="host", role="evaluation")
    eval_deterministic = setting(True, "Whether they are greedy. If not, they sample actions.",
        kind="host", role="evaluation")
    track = setting((),
        "Numbers in the task's info to record for each episode, each with 'sum', 'mean', 'last', "
        "'max' or 'min': {'cost': 'sum'}.", check=_TRACK, kind="shape", role="objective")
    maximize = setting(None,
        "The number whose highest value makes an evaluation or a run the best: a tracked one, a "
        "measure or a figure. Left out, it is the reward.",
        check=_optional_text, kind="host", role="objective")
    minimize = setting(None, "The same, for a number whose lowest value is best.",
        check=_optional_text, kind="host", role="objective")
    stop_at = setting(None, "Stop when that number reaches this in such an evaluation.",
        check=Number(-math.inf, optional=True), kind="host")
    stop_accuracy = setting(None,
        "Stop when each accuracy that such an evaluation measures is at least this.",
        check=Number(0, 1, optional=True), kind="host")
    weights_every = setting(None,
        "Steps between copies of the weights, which go to history.weights.",
        check=OPTIONAL_COUNT, kind="host", role="inspection")
    save_every = setting(None, "Steps between numbered checkpoints in save_dir.",
        check=OPTIONAL_COUNT, kind="host", role="output")
    save_dir = setting(None,
        "The folder for those checkpoints, one more when learn ends, the history as CSV, and the "
        "best evaluated agent. An earlier run's move to a folder inside it.",
        kind="host", role="output", path="folder", shared=False)
    rewind_megabytes = setting(256, "The memory that rewind's snapshots may take. 0 takes none.",
        kind="host", role="resource")
    print_every = setting(None, "Steps between log lines.",
        check=OPTIONAL_COUNT, kind="host", role="output")
    tensorboard_log = setting(None, "A folder for TensorBoard, with one inside for each run.",
        kind="host", role="output", path="folder")
    logger = setting(None,
        "Where else to send the history: rlnb.MLflow(), rlnb.WandB() or your own.",
        check=_logger, kind="host", role="output", in_use=lambda config: config.logger is not None)
    loop = setting("auto", "'compiled' or 'hosted' forces that loop.",
        choices=("auto", "compiled", "hosted", "asynchronous"), kind="fixed", tunable=False)
    device = setting("auto", "'cpu', 'gpu', 'gpu:1' and so on. 'auto' takes a GPU if there is one.",
        kind="shape", role="resource")
    precision = setting("float32",
        "'mixed_float16' or 'mixed_bfloat16' runs the layers on 16-bit numbers, for a GPU. Left "
        "out, it is Keras's global policy.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"), kind="fixed", tunable=False)
    eager = setting(False,
        "Run without compiling, slowly, so that print and breakpoints work in overrides.",
        role="inspection")
    # fmt: on

    def __init_subclass__(cls) -> None:
        if "optimizer" in vars(cls):  # as a default too, a Keras optimiser brings its rate
            for name, value in with_what_it_brings({"optimizer": vars(cls)["optimizer"]}).items():
                if name not in vars(cls):
                    setattr(cls, name, value)
        super().__init_subclass__()

    def __new__(cls, **values: Any) -> Self:
        return super().__new__(cls, **with_every_weight(values, cls.reward_terms))

    def __init__(self, **values: Any) -> None:
        super().__init__(**with_every_weight(values, type(self).reward_terms))

    def replace(self, **values: Any) -> Self:
        return super().replace(**with_what_it_brings(spelt_out(values)))

    @classmethod
    def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
        changes = super().adapt_preset(preset, given, python_task)
        if python_task and preset["health_every"]:  # its steps take longer, so more can be had
            changes["health_every"] = max(1000, preset["health_every"] // 5)
        return changes

    def __getattr__(self, name: str) -> Any:
        if name.startswith(FAMILY):
            raise AttributeError(f"{name} has not been set. See agent.task_parameters.")
        return super().__getattr__(name)

    def reward_weights(self, step: int) -> dict[str, float]:
        """By name, the weight that each of the `reward_terms` has at this step."""
        weights = {name: getattr(self, WEIGHT + name) for name in self.reward_terms}
        return {k: float(x(step)) if isinstance(x, Linear) else x for k, x in weights.items()}

    @property
    def tracked(self) -> Track:
        """All that is summed up for each episode: the reward's terms, and what `track` names."""
        return tuple((dict.fromkeys(self.reward_terms, "sum") | dict(self.track)).items())

    def check(self) -> None:
        super().check()
        if self.save_every and not self.save_dir:
            raise ValueError("save_every needs a folder to save in: set save_dir too.")
        for name in "stop_accuracy", "stop_at":
            if getattr(self, name) is not None and not self.eval_every:
                raise ValueError(f"{name} is judged by evaluations: set eval_every too.")
        for name, _ in self.tracked:
            if name in _TAKEN or name == getattr(self, "teacher_key", None):
                where = "reward_terms" if name in self.reward_terms else "track"
                own = f" The task's own reward is {TASK_REWARD!r}." if where != "track" else ""
                raise ValueError(
                    f"{where} cannot name {name!r}, which rlnb uses: rename it in info.{own}"
                )
        Objective.of(self.maximize, self.minimize)

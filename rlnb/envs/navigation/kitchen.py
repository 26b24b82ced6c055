"""Find an object in a kitchen from first-person pictures, after AI2-THOR's object search."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import COUNT, Number, check_argument, flag, one_of
from rlnb.backend.data import DATA
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.navigation.first_person import FirstPerson, extended, new_trail
from rlnb.envs.navigation.floor_plan import (
    EYE,
    HEADINGS,
    NEAR,
    OBJECT_SIZE,
    OBJECTS,
    TILTS,
    FloorPlan,
    moves,
)
from rlnb.envs.navigation.plan_generator import generate_plan
from rlnb.envs.navigation.renderer import Camera, Scene
from rlnb.envs.navigation.scenery import TILE_OF
from rlnb.envs.tensor_env import Verdict
from rlnb.envs.text_maps import read_text
from rlnb.maths.random import Random

AHEAD, LEFT, RIGHT, UP, DOWN, DONE = range(6)
_NAMES = tuple(OBJECTS.values())
_BUILT_IN = {
    "train": ("galley", "island", "diner"),
    "test": ("corner",),
    **{name: (name,) for name in ("galley", "island", "diner", "corner")},
}
Plans = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Kitchen(FirstPerson):
    """From a random pose, get within 1 m of the target with it in view, and say Done.

    Args:
        plans: "train", "test", a built-in plan's name, a plan's text or file, or a list of these.
            Each episode draws one.
        size: Pixels along each side of the picture.
        targets: One of apple, mug, banana, loaf and plant, or several, to be found in any order.
        shuffle: Deal the objects anew among the plan's places in each episode.
    """

    action_space = spaces.Discrete(6)
    action_names = "ahead", "turn left", "turn right", "look up", "look down", "done"
    cell_metres = 0.25
    render_fps = 3

    step_reward = -0.01
    target_reward = 5.0

    def __init__(
        self,
        plans: Plans = "train",
        *,
        size: int = 84,
        targets: str | Sequence[str] = "apple",
        shuffle: bool = False,
        max_episode_steps: int = 100,
    ) -> None:
        super().__init__(size)
        self.observation_space = self._pictures
        self.shuffle = check_argument("shuffle", shuffle, flag)
        self.max_episode_steps = check_argument("max_episode_steps", max_episode_steps, COUNT)
        names = targets if isinstance(targets, list | tuple) and targets else [targets]
        checked = (check_argument("Each target", name, one_of(*_NAMES)) for name in names)
        self.targets = tuple(dict.fromkeys(checked))
        named = tuple(_named_texts(plans))
        self.plans, self._rooms = tuple(text for _, text in named), _rooms(named)
        for plan in self._rooms.plans:
            plan.check(self.targets, self.shuffle)
        self._preset = "kitchens"

    @staticmethod
    def generate(count: int, seed: int) -> list[str]:
        """The texts of new plans. A seed always gives the same ones, and another seed others."""
        seed = check_argument("seed", seed, Number(0, whole=True))
        count = check_argument("count", count, COUNT)
        return [generate_plan(np.random.default_rng([seed, i])) for i in range(count)]

    # ---- The task ----

    def reset(self, n: int, random: Random) -> Nest:
        rooms = self._rooms
        plan = random.integers([n], len(rooms.plans))
        start = random.integers([n], tf.gather(rooms.n_starts, plan))
        cell = tf.gather_nd(rooms.starts, tf.stack([plan, start], 1))
        pose = tf.stack([cell, random.integers([n], 8), random.integers([n], 3)], 1)
        places = tf.gather(rooms.usual_places, plan)
        if self.shuffle:  # a random order of the places, and each object takes the next
            lots = random.uniform([n, rooms.real.shape[1]]) + tf.gather(rooms.real, plan)
            order = tf.cast(tf.math.top_k(lots, len(_NAMES)).indices, tf.int64)
            turn = tf.cumsum(tf.cast(places >= 0, tf.int64), axis=1, exclusive=True)
            places = tf.where(places >= 0, tf.gather(order, turn, batch_dims=1), places)
        return {
            "plan": plan,
            "places": places,  # of each object; −1 if the plan lacks it
            "pose": pose,  # cell, heading, tilt
            "found": tf.zeros([n, len(self.targets)], tf.bool),
            "first_pose": pose,
            "steps": tf.zeros([n], tf.int64),
            "trail": new_trail(self._position(cell)),
        }

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        def chose(which: int) -> Tensor:
            return tf.cast(action == which, tf.int64)

        cell, heading, tilt = tf.unstack(state["pose"], axis=1)
        ahead = tf.gather_nd(self._rooms.moves, tf.stack([state["plan"], cell, heading], 1))
        cell = tf.where(action == AHEAD, tf.cast(ahead, tf.int64), cell)
        heading = (heading + chose(RIGHT) - chose(LEFT)) % 8
        tilt = tf.clip_by_value(tilt + chose(UP) - chose(DOWN), 0, 2)

        # Done takes one target that is in sight. With none in sight, or none left, it is the end.
        sighted = self._in_sight(state) & ~state["found"] & (action == DONE)[:, None]
        taken = sighted & (tf.cumsum(tf.cast(sighted, tf.int64), axis=1) == 1)
        found, right = state["found"] | taken, tf.reduce_any(taken, 1)
        terminated = (action == DONE) & (~right | tf.reduce_all(found, 1))
        state = state | {
            "pose": tf.stack([cell, heading, tilt], 1),
            "found": found,
            "steps": state["steps"] + 1,
            "trail": extended(state["trail"], self._position(cell)),
        }
        return state, self.target_reward * tf.cast(right, tf.float32) + self.step_reward, terminated

    def observe(self, state: Nest) -> Tensor:
        return self.view(state)[0]

    def measures(self, state: Nest) -> dict[str, float]:
        """Success, and SPL: success × the fewest actions possible ÷ the actions taken."""
        if not state["found"].all():
            return {"success_rate": 0.0, "spl": 0.0}
        places = state["places"][self._wanted()]
        needed = self._rooms.actions_needed(int(state["plan"]), frozenset(places.tolist()))
        return {"success_rate": 1.0, "spl": float(needed[*state["first_pose"]] / state["steps"])}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        if state["found"].all():
            return True, f"You found the {' and the '.join(self.targets)}."
        if not terminated:
            left = " and the ".join(np.array(self.targets)[~state["found"]])
            return False, f"Time ran out before you pressed Done at the {left}."
        name, metres = self._nearest(state)
        if metres > (reach := NEAR * self.cell_metres):
            where = f"it was {metres:.1f} m away, and must be within {reach:g} m"
            return False, f"You pressed Done too far from the {name}: {where}."
        return False, f"You pressed Done near the {name}, but it was not in full view."

    def caption(self, state: Nest) -> str:
        """Whether Done would win now, and if not, why. Near and far are hard to tell by eye."""
        if not len(left := np.flatnonzero(~state["found"])):
            return "Found."
        batch = {name: tf.constant(x)[None] for name, x in state.items()}
        for target in left[self._in_sight(batch)[0].numpy()[left]]:
            return f"Done wins: the {self.targets[target]} is in reach."
        name, metres = self._nearest(state)
        if metres > NEAR * self.cell_metres:
            return f"Too far: the {name} is {metres:.1f} m away."
        place = state["places"][_NAMES.index(name)]
        if self._rooms.sightings[state["plan"], place, state["pose"][0]]:
            return f"Near the {name}: turn, or look up or down."
        return f"No full view of the {name} here: move away."

    def _nearest(self, state: Nest) -> tuple[str, float]:
        """The nearest target that one copy has yet to find, and how many metres away it is."""
        left = np.flatnonzero(~state["found"])
        centres = self._rooms.centres[state["plan"], state["places"][self._wanted()]][left, :2]
        cells = np.hypot(*(centres - self._position(state["pose"][:1]).numpy()).T)
        metres = np.ceil(10 * cells.min() * self.cell_metres) / 10  # up, so too far is never 1.0
        return self.targets[left[cells.argmin()]], metres

    def _wanted(self) -> list[int]:
        return [_NAMES.index(target) for target in self.targets]

    def _in_sight(self, state: Nest) -> Tensor:
        """[n, targets]: whether each is near and in view."""
        cell, heading, tilt = tf.unstack(state["pose"][:, None], axis=2)
        _, n_places, n_cells = self._rooms.sightings.shape
        places = state["plan"][:, None] * n_places + tf.gather(
            state["places"], self._wanted(), axis=1
        )
        bits = tf.gather(self._rooms.sightings.ravel(), places * n_cells + cell)
        return tf.bitwise.right_shift(bits, tf.cast(3 * heading + tilt, tf.int32)) % 2 == 1

    def _position(self, cell: Tensor) -> Tensor:
        width = self._rooms.blocks.shape[2]
        return tf.cast(tf.stack([cell % width, cell // width], 1), tf.float32) + 0.5

    def _scene(self, state: Nest) -> tuple[Scene, Camera]:
        rooms, plan, places = self._rooms, state["plan"], state["places"]
        cell, heading, tilt = tf.unstack(state["pose"], axis=1)
        x, y = tf.unstack(self._position(cell), axis=1)
        cos, sin = (tf.gather(np.float32(f(HEADINGS)), heading) for f in (np.cos, np.sin))
        camera = Camera(x, y, tf.fill(x.shape, EYE), cos, sin, tf.gather(np.float32(TILTS), tilt))

        # A target that has been found is taken away, unless it was the last.
        gone = state["found"] & ~tf.reduce_all(state["found"], 1, keepdims=True)
        gone = tf.reduce_any(gone[..., None] & np.eye(len(_NAMES), dtype=bool)[self._wanted()], 1)
        scene = Scene(
            blocks=tf.gather(rooms.blocks, plan),
            floor=tf.gather(rooms.floors, plan),
            ceiling=TILE_OF["ceiling"],
            ceiling_height=10.0,
            tile_width=2.0,
            objects=[TILE_OF[name] for name in _NAMES],
            centres=tf.gather(tf.gather(rooms.centres, plan), tf.maximum(places, 0), batch_dims=1),
            sizes=tf.where((places < 0) | gone, 0.0, OBJECT_SIZE),
        )
        return scene, camera


class _Rooms:
    """Floor plans as tables, padded to one size, with a row for each plan."""

    def __init__(self, named_texts: tuple[tuple[str, str], ...]) -> None:
        self._named_texts = named_texts
        self.plans = plans = [FloorPlan(text, name) for name, text in named_texts]

        def stacked(arrays: list[np.ndarray], least: int = 0) -> np.ndarray:
            shape = np.max([x.shape for x in arrays], axis=0)
            shape[0] = max(shape[0], least)
            return np.array([np.pad(x, [(0, n) for n in shape - x.shape]) for x in arrays])

        walkable = stacked([plan.walkable for plan in plans])
        self.blocks = stacked([plan.blocks for plan in plans])
        self.floors = np.array([plan.floor for plan in plans], np.int32)
        self.moves = np.array([moves(cells) for cells in walkable], np.int16)
        self.starts = stacked([np.flatnonzero(cells) for cells in walkable])
        self.n_starts = walkable.sum((1, 2))
        self.usual_places = np.array([[p.place_of.get(k, -1) for k in _NAMES] for p in plans])
        self.real = stacked([np.ones(len(plan.places), np.float32) for plan in plans], len(_NAMES))
        self.centres = stacked([plan.centres for plan in plans])
        sightings = stacked([plan.sightings for plan in plans])
        self.sightings = sightings.reshape(*sightings.shape[:2], walkable[0].size)
        self.actions_needed = functools.lru_cache(1024)(self._actions_needed)

    def __reduce__(self) -> Any:
        return _rooms, (self._named_texts,)  # a copy, in any process, shares them too

    def _actions_needed(self, plan: int, places: frozenset[int]) -> np.ndarray:
        """[cell, heading, tilt]: the fewest actions, Done included, that find all these places."""
        ahead = self.moves[plan]
        needed = np.full((len(ahead), 8, 3), np.inf if places else 0, np.float32)
        for place in places:
            sighted = self.sightings[plan, place][:, None] >> np.arange(24) & 1
            then = 1 + self.actions_needed(plan, places - {place})
            needed = np.where(sighted.reshape(-1, 8, 3), np.minimum(needed, then), needed)
        while True:  # a pose needs at most one action more than any that it leads to
            turned = np.roll(needed, 1, 1), np.roll(needed, -1, 1)
            tilted = needed[..., [0, 0, 1]], needed[..., [1, 2, 2]]
            fewer = np.minimum(needed, 1 + np.min([needed[ahead, range(8)], *turned, *tilted], 0))
            if (fewer == needed).all():
                return needed
            needed = fewer


@functools.lru_cache(8)
def _rooms(named_texts: tuple[tuple[str, str], ...]) -> _Rooms:
    """Kitchens with the same plans share their tables, and so their compiled programs."""
    return _Rooms(named_texts)


def _named_texts(plans: Any) -> list[tuple[str, str]]:
    """Each plan's text, with what to call it in an error."""
    several = isinstance(plans, list | tuple) and len(plans) > 0
    found = []
    for number, plan in enumerate(plans if several else [plans], 1):
        if not isinstance(plan, str | os.PathLike):
            raise TypeError(
                f"plans must be names, texts or paths, or a list of them; got {plan!r}."
            )
        if isinstance(plan, str) and plan in _BUILT_IN:
            found += [(k, read_text(DATA / "kitchens" / f"{k}.txt")) for k in _BUILT_IN[plan]]
        elif isinstance(plan, str) and len(plan.splitlines()) != 1:
            found.append((f"plan {number}" if several else "the plan", plan))
        elif os.path.isfile(os.path.expanduser(plan)):
            found.append((os.fspath(plan), read_text(plan)))
        else:
            raise ValueError(
                f"There is no file {os.fspath(plan)!r}. The built-in plans: {', '.join(_BUILT_IN)}."
            )
    return found

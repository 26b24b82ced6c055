"""One of PettingZoo's parallel tasks, as a vector environment with a row for each agent."""

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlnb.adapters.contract import MASK, UnusableMask, checked_mask, mask_in
from rlnb.adapters.games.match import BOARD, holds_board_and_mask
from rlnb.adapters.gym_adapter import WAITING
from rlnb.backend.frameworks import Nest
from rlnb.envs.actions import mask_width
from rlnb.envs.errors import BrokenContract
from rlnb.envs.spaces import stack

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

Info = dict[str, Any]  # as Gymnasium has it
Step = tuple[Nest, np.ndarray, np.ndarray, np.ndarray, Info]
_RESULTS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}
_PADDING = {"observation_space": "pad_observations_v0", "action_space": "pad_action_space_v0"}


def _without_mask(whole: Nest) -> Nest:
    """Of an observation, or of a space of them."""
    return whole[BOARD] if holds_board_and_mask(whole) else whole


class Team(VectorEnv):
    """An agent's episode lasts from when it joins the task until it leaves.

    At other times its row waits: the action is ignored, and the step is no transition. When no
    agent is left, the next step starts the task again.
    """

    def __init__(self, env: "ParallelEnv") -> None:
        self.env = env
        declared = getattr(env, "metadata", {})
        self._name: str = declared.get("name") or type(env.unwrapped).__name__
        self._agents: list[Hashable] = list(getattr(env, "possible_agents", ()))
        if not self._agents:
            raise ValueError(
                f"{self._name} needs `possible_agents`: a list of every agent that may take part."
            )
        self.num_envs = len(self._agents)

        whole = self._same_for_all("observation_space")
        self.single_observation_space = _without_mask(whole)
        self.single_action_space = self._same_for_all("action_space")
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self.spec = EnvSpec(re.sub(r"\W", "_", self._name))
        self.metadata = {
            "autoreset_mode": AutoresetMode.NEXT_STEP,
            "render_modes": declared.get("render_modes", []),
            "render_fps": declared.get("render_fps"),
        }
        if getattr(env.unwrapped, "render_mode", None) == "human":  # each step would be drawn
            env.unwrapped.render_mode = None

    def _same_for_all(self, kind: str) -> Space:
        first, *others = self._agents
        space_of = getattr(self.env, kind)
        for other in others:
            if space_of(other) != space_of(first):
                raise ValueError(
                    f"All the agents share one policy, so they need the same {kind}. In "
                    f"{self._name}, {first!r} has {space_of(first)} and {other!r} has "
                    f"{space_of(other)}. Pad them to one size, as SuperSuit's {_PADDING[kind]} "
                    "does."
                )
        return space_of(first)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Nest, Info]:
        if isinstance(seed, list):
            raise ValueError(
                f"The agents of {self._name} share one world, so they cannot be a group of "
                "separate episodes with the same start. Use an algorithm without groups, as PPO is."
            )
        super().reset(seed=seed)
        if seed is None:  # many tasks make a new generator at each reset, from whatever they get
            seed = int(self.np_random.integers(2**31))
        given = {} if options is None else {"options": options}
        observations, infos = self._checked("reset", self.env.reset(seed=seed, **given))

        self._acting = self._listed()
        if not self._acting:
            raise BrokenContract(f"{self._name}'s reset() must put at least one agent in `agents`.")
        self._have_acted = set(self._acting)
        self._require_observations(self._acting, observations)
        # A row that waits has to show something, though nothing is learned from it.
        self._seen = dict.fromkeys(self._agents, observations[self._acting[0]])
        return self._rows(self._acting, observations, infos)

    def step(self, actions: np.ndarray) -> Step:
        reward = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        if not self._acting:
            observation, info = self.reset()
            return observation, reward, terminated, truncated, info

        acted = self._acting
        is_discrete = isinstance(self.single_action_space, spaces.Discrete)
        chosen = dict(zip(self._agents, actions.tolist() if is_discrete else actions, strict=True))
        result = self.env.step({agent: chosen[agent] for agent in acted})
        observations, rewards, terminations, truncations, infos = self._checked("step", result)

        ended = [agent for agent in acted if terminations.get(agent) or truncations.get(agent)]
        self._acting = self._going_on(acted, ended)
        self._have_acted.update(self._acting)
        involved = list(dict.fromkeys(acted + self._acting))
        self._refuse_other_rewards(involved, rewards)
        # Nothing follows a termination, so only there can a last observation be done without.
        self._require_observations([x for x in involved if not terminations.get(x)], observations)

        for i, agent in enumerate(self._agents):
            if agent in acted:
                reward[i] = np.asarray(rewards.get(agent, 0)).item()
                terminated[i] = bool(terminations.get(agent))
                truncated[i] = bool(truncations.get(agent))
            elif not self._acting and agent not in self._have_acted:
                truncated[i] = True  # whoever plays one episode in each row can stop waiting
        observation, info = self._rows(involved, observations, infos)
        return observation, reward, terminated, truncated, info

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Every row shows the whole task."""
        inner = self.env.unwrapped
        mode = getattr(inner, "render_mode", None)
        inner.render_mode = self.render_mode
        try:
            frame = self.env.render()
        finally:
            inner.render_mode = mode
        return None if frame is None else (frame,) * self.num_envs

    def close_extras(self, **_: object) -> None:
        self.env.close()

    def _rows(
        self,
        involved: list[Hashable],
        observations: Mapping[Hashable, Nest],
        infos: Mapping[Hashable, Info],
    ) -> tuple[Nest, Info]:
        """The batch of observations and its `info`, with news of the agents that are `involved`."""
        gathered: Info = {}
        for agent in involved:
            info = infos.get(agent) or {}
            if agent in observations:
                self._seen[agent] = observations[agent]
                info = self._with_mask(observations[agent], info)
            gathered = self._add_info(gathered, info, self._agents.index(agent))
        gathered[WAITING] = np.array([agent not in self._acting for agent in self._agents])
        seen = [_without_mask(x) for x in self._seen.values()]
        return stack(self.single_observation_space, seen), gathered

    def _with_mask(self, observation: Nest, info: Info) -> Info:
        if not mask_width(self.single_action_space):
            return info
        mask = mask_in(observation, info)
        if mask is not None:
            return info | {MASK: checked_mask(mask, self.single_action_space)}
        if hasattr(self.env.unwrapped, "action_masks"):
            raise UnusableMask(
                f"{self._name}'s action_masks cannot be used, so a forbidden action might be "
                f"taken. Give each agent its mask as {MASK!r}, in its observation or its info."
            )
        return info

    # ---- Holding the task to PettingZoo's contract ----

    def _checked(self, method: str, result: object) -> tuple[Mapping[Hashable, Any], ...]:
        parts = _RESULTS[method]
        given = tuple(result) if isinstance(result, tuple | list) else ()
        if len(given) != len(parts) or not all(isinstance(part, Mapping) for part in given):
            raise BrokenContract(
                f"{self._name}'s {method}() must return ({', '.join(parts)}), each a dict by "
                f"agent; got {result!r:.100}."
            )
        return given

    def _listed(self) -> list[Hashable]:
        listed = list(getattr(self.env, "agents", ()))
        for agent in listed:
            if agent not in self._agents:
                raise BrokenContract(
                    f"{self._name} has {agent!r} among its agents. Add it to `possible_agents`."
                )
        return listed

    def _going_on(self, acted: list[Hashable], ended: list[Hashable]) -> list[Hashable]:
        """The agents that act next. The task's flags and its list of agents have to agree."""
        listed = self._listed()
        going_on = [agent for agent in listed if agent not in ended]
        for agent in acted:
            if agent not in listed and agent not in ended:
                raise BrokenContract(
                    f"{self._name} has dropped {agent!r} from its agents without saying why, and "
                    "what is learned depends on that. In the same step, set it True in "
                    "terminations if its episode is over, or in truncations if it was cut short."
                )
            if agent in listed and agent in ended and going_on:
                raise BrokenContract(
                    f"{self._name} has ended the episode of {agent!r} while others go on, but "
                    "still lists it. Remove it from `agents` in the same step."
                )
        return going_on

    def _refuse_other_rewards(
        self, involved: list[Hashable], rewards: Mapping[Hashable, float]
    ) -> None:
        for agent in self._agents:
            if agent not in involved and rewards.get(agent):
                raise BrokenContract(
                    f"{self._name} pays {rewards[agent]} to {agent!r}, which is not among its "
                    "agents, so the reward would be lost. Keep it in `agents` until its last "
                    "reward, or pay only the agents that take part."
                )

    def _require_observations(
        self, agents: list[Hashable], observations: Mapping[Hashable, Nest]
    ) -> None:
        for agent in agents:
            if agent not in observations:
                raise BrokenContract(
                    f"{self._name} gives no observation for {agent!r}. Each agent needs one at "
                    "every step, from the one at which it joins to the one at which it leaves."
                )

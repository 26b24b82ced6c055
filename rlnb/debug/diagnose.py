"""`diagnose`: says whether a run is learning, and looks for the usual reasons why it is not."""

from collections.abc import Iterator

import pandas as pd

from rlnb.adapters.env_checker import far_from_one
from rlnb.core.agent import Agent
from rlnb.debug import progress
from rlnb.debug.findings import Diagnosis, Finding, LastingFault
from rlnb.debug.standing import ENOUGH_EPISODES, Standing, why_not_played
from rlnb.debug.symptoms import (
    ENOUGH_ROWS,
    FAULTS,
    HANDICAPS,
    has_improved,
    random_policy,
    short_horizon,
)
from rlnb.training.run import Run


def diagnose(agent: Agent) -> Diagnosis:
    """What is wrong with a run, each fault with its evidence and what to try.

    It reads the history, and plays a few episodes on a separate environment. Training is not
    affected. The likelier causes come first, and then what they have done to the reward.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"diagnose takes a trained agent; got {agent!r}.")
    with Run.of(agent).lock:
        updates, episodes = agent.history.updates, agent.history.episodes
        found = [symptom(agent, updates, episodes) for symptom in FAULTS]
        handicaps = [symptom(agent, updates, episodes) for symptom in HANDICAPS]
        of_the_task = list(_faults_of_the_task(agent, episodes))
        may_go_on = not any(isinstance(x, LastingFault) for x in [*of_the_task, *found, *handicaps])
        too_short = _too_short(agent, updates, may_go_on)
        standing, summary = _standing(agent, updates)
        if standing is None:
            found += [*handicaps, too_short]
        else:
            outcome = progress.lack_of_progress(agent, standing, may_go_on)
            if outcome or standing.may_do_better():
                found += handicaps
            elif noticed := [finding.fault for finding in handicaps if finding]:
                summary += f" It has {' and '.join(noticed)}, but no episode has done much better."
            found.append(random_policy(agent, updates, standing))
            if outcome:
                found += [short_horizon(agent, episodes), too_short or outcome]
            elif len(episodes) < ENOUGH_EPISODES and not standing.is_solved:
                found.append(too_short)
        if any(found) or not has_improved(episodes):
            found[:0] = of_the_task
        return Diagnosis(agent.title, tuple(filter(None, found)), summary)


def _standing(agent: Agent, updates: pd.DataFrame) -> tuple[Standing | None, str]:
    """How well the agent plays, if that can be found, and a sentence about it."""
    obstacle = "it has made no update" if updates.empty else why_not_played(agent)
    if not obstacle:
        try:
            standing = Standing.of(agent)
            return standing, progress.summary(standing)
        except Exception as error:  # the history may still show what is wrong
            obstacle = f"evaluating it raised {error!r}"
    return None, f"Whether it is learning has not been judged, because {obstacle}."


def _too_short(agent: Agent, updates: pd.DataFrame, may_go_on: bool) -> Finding | None:
    if len(updates) >= ENOUGH_ROWS:
        return None
    evidence = (
        f"There is too little history to judge by: {agent.steps:,} steps have given "
        f"{len(updates)} of the {ENOUGH_ROWS} rows of updates that it takes."
    )
    if len(updates):
        evidence += f" The first is at step {updates['step'].iloc[0]:,}."
    advice = "training for longer." if may_go_on else "a new agent, with a longer run."
    return Finding("too short to judge", evidence, advice)


def _faults_of_the_task(agent: Agent, episodes: pd.DataFrame) -> Iterator[Finding]:
    """What `check` would say of the environment, where the agent has not made up for it."""
    trial, config, span = Run.of(agent).task.trial, agent.config, agent.history.reward_range
    look = "mend that, and run rlnb.check on the environment."
    if trial.scale and not config.normalize_observations:
        advice = "a new agent with normalize_observations=True."
        yield LastingFault("unscaled observations", trial.scale, advice)
    scaled = config.clip_rewards or getattr(config, "normalize_rewards", False)
    scaled = scaled or agent.model_is_dynamics  # which standardises what it predicts
    if span and not scaled and (evidence := far_from_one(max(map(abs, span)))):
        yield Finding("unscaled rewards", evidence, look)
    if trial.pictures:
        yield Finding("unscaled observations", trial.pictures, look)
    if trial.sharing:
        yield Finding("copies share state", trial.sharing, look)
    if (
        episodes.empty
        and not Run.of(agent).task.time_limit
        and agent.steps >= 10_000 * config.n_envs
    ):
        evidence = f"None has ended in {agent.steps:,} steps, and the task has no time limit."
        yield LastingFault("no episode ends", evidence, "a new agent with max_episode_steps.")

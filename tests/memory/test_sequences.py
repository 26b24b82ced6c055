"""Sequences, later steps, extra fields and relabelling, against plain lists of episodes."""

import contextlib
import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from optree import tree_map

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.memory import arrays, layout
from rlnb.memory.ring import Ring
from rlnb.memory.rollout import Rollout
from rlnb.memory.storage import Storage

NUMBER = spaces.Box(-1e6, 1e6, (1,))
SEEN = spaces.Dict({"at": NUMBER, "goal": NUMBER})
EXTRAS = {"number": ((), "int64"), "pair": ((2,), "float32")}
KINDS = ["numpy", "tensors", "disk"]


@dataclasses.dataclass
class Step:
    position: int
    at: float  # each observation has a number of its own
    next_at: float
    action: int
    reward: float
    terminated: bool
    truncated: bool
    valid: bool
    episode: list = dataclasses.field(repr=False)  # all of its steps


def seen(at, goal=0.0):
    at = np.asarray(at, np.float32)[..., None]
    return {"at": at, "goal": np.full_like(at, goal)}


def mask(at):
    return np.asarray(at)[..., None] % np.array([2, 3, 5]) > 0


def make(kind, folder, capacity, n_envs=1, **options):
    path = folder / "replay.h5" if kind == "disk" else None
    kept = {"extras": EXTRAS, "index_episodes": True, "action_masks": True}
    memory = rlnb.ReplayMemory(
        SEEN, spaces.Discrete(3), capacity, n_envs=n_envs, path=path, seed=0, **kept | options
    )
    if kind != "tensors":
        return memory
    shapes = Storage.of(memory).layout._replace(gaps=True)
    ring = Ring.in_tensors(shapes)
    if shapes.terms:
        ring.reweigh([*memory.reward_terms.values()], np.inf)
    return rlnb.ReplayMemory.over(Storage(shapes, None, ring), seed=0)


def fill(memory, n_envs, count, end_chance, seed=0):
    """Add episodes that terminate, are truncated, are abandoned or are followed by a gap."""
    rng, steps = np.random.default_rng(seed), []
    numbers = iter(range(1, 10**6))
    at, episodes = [next(numbers) for _ in range(n_envs)], [[] for _ in range(n_envs)]
    abandoned, gap = [False] * n_envs, [False] * n_envs
    for _ in range(count):
        for e in range(n_envs):
            if abandoned[e]:  # which the memory learns only from the next step
                steps[-n_envs].truncated = True
            how = rng.integers(3) if rng.random() < end_chance and not gap[e] else None
            action, reward = int(rng.integers(3)), float(rng.integers(-4, 5))
            facts = at[e], next(numbers), action, reward, how == 0, how == 1, not gap[e]
            steps.append(step := Step(len(steps), *facts, episodes[e]))
            episodes[e].append(step)
            at[e] = step.next_at
            if how is not None or gap[e]:
                at[e], episodes[e] = next(numbers), []
            abandoned[e], gap[e] = how == 2, how in (0, 1) and rng.random() < 0.3
        row = {k: np.array([vars(x)[k] for x in steps[-n_envs:]]) for k in [*vars(step)][:-1]}
        memory.add(
            seen(row["at"]),
            row["action"],
            row["reward"],
            seen(row["next_at"]),
            row["terminated"],
            row["truncated"],
            valid=row["valid"],
            action_mask=mask(row["at"]),
            next_action_mask=mask(row["next_at"]),
            extras={"number": row["position"], "pair": np.stack([row["at"], -row["at"]], 1)},
            **{"info": {"half": row["reward"] / 2}} if memory.reward_terms else {},
        )
    return steps


def window(episode, t, sizes, goal=0.0, reward=lambda step: step.reward):
    """What the network sees before the episode's step t, which may be one past its last."""
    numbers = [episode[0].at] * sizes[0] + [episode[0].at] + [x.next_at for x in episode[:t]]
    actions = [np.zeros(3)] * sizes[1] + [np.eye(3)[x.action] for x in episode[:t]]
    rewards = [0.0] * sizes[2] + [reward(x) for x in episode[:t]]
    past = {"observations": seen(numbers[-sizes[0] :] if sizes[0] > 1 else numbers[-1], goal)}
    if sizes[1]:
        past["actions"] = np.array(actions[-sizes[1] :])
    if sizes[2]:
        past["rewards"] = np.array(rewards[-sizes[2] :])
    return past if len(past) > 1 else past["observations"]


def place(step):
    return [x.position for x in step.episode].index(step.position)


cases = given(
    capacity=st.integers(6, 30),
    n_envs=st.integers(1, 3),
    count=st.integers(1, 30),
    end_chance=st.sampled_from([0, 0.1, 0.3, 1]),
    sizes=st.sampled_from([(1, 0, 0), (3, 0, 0), (1, 1, 0), (2, 3, 2)]),
    prioritized=st.booleans(),
    terms=st.sampled_from([None, {"half": 2.0}]),
    few_ends=st.booleans(),  # as for large observations
    length=st.integers(1, 6),
    burn_in=st.integers(0, 4),
    seed=st.integers(0, 100),
)


@pytest.mark.quick_cases("numpy")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@cases
def test_all_that_is_read_equals_plain_lists(tmp_path_factory, kind, **case):
    n_envs, sizes = case["n_envs"], case["sizes"]
    options = {"prioritized": case["prioritized"], "reward_terms": case["terms"]}
    with pytest.MonkeyPatch.context() as patch:
        if case["few_ends"]:
            patch.setattr(layout.Layout, "end_slots", 4 * n_envs + 1)
        folder = tmp_path_factory.mktemp("replay")
        with make(kind, folder, case["capacity"], n_envs, history_sizes=sizes, **options) as memory:
            steps = fill(memory, n_envs, case["count"], case["end_chance"], case["seed"])
            held = [x for x in steps[-len(memory) :] if x.valid]
            check_episodes(memory, held)
            check_sequences(memory, steps, sizes, case["length"], case["burn_in"])
            check_relabelling(memory, steps, sizes, case["length"])


def check_episodes(memory, held):
    positions = np.array([x.position for x in held])
    assert memory.last_in_episode(positions).tolist() == [x.episode[-1].position for x in held]
    later = memory.later_in_episode(np.tile(positions, (600, 1)))
    for step, drawn in zip(held, later.T, strict=True):
        assert set(drawn) == {x.position for x in step.episode[place(step) :]}
    single = memory.steps_at(positions)
    np.testing.assert_equal(single.next_observation, seen([x.next_at for x in held]))
    assert single.extras["number"].tolist() == positions.tolist()


def check_sequences(memory, steps, sizes, length, burn_in):
    oldest = len(steps) - len(memory)
    batch = memory.sample_sequences(12, length, burn_in=burn_in)
    for i, position in enumerate(batch.position[burn_in]):
        if not steps[position].valid:
            assert not batch.weight[:, i].any()
            continue
        episode, drawn = steps[position].episode, place(steps[position])
        first = min(t for t, x in enumerate(episode) if x.position >= oldest)
        for row, wanted in enumerate(range(drawn - burn_in, drawn + length)):
            t = min(max(wanted, first), len(episode) - 1)
            step, cut_short = episode[t], drawn - burn_in < first
            expected = {
                "observation": window(episode, t, sizes),
                "action": step.action,
                "reward": step.reward,
                "terminated": step.terminated,
                "truncated": step.truncated,
                "next_observation": window(episode, t + 1, sizes),
                "action_mask": mask(step.at),
                "next_action_mask": mask(step.next_at),
                "episode_start": wanted <= 0 or (cut_short and wanted <= first),
                "valid": t == wanted,
                "weight": t == wanted >= drawn,
                "position": step.position,
                "extras": {"number": step.position, "pair": [step.at, -step.at]},
            }
            found = tree_map(lambda x, at=(row, i): x[at], batch)
            np.testing.assert_equal(found._asdict(), expected)


def check_relabelling(memory, steps, sizes, td_steps):
    horizon = {"td_steps": td_steps, "gamma": 0.5}
    batch = memory.get(slice(None), **horizon)
    batch = tree_map(lambda x: x[batch.weight > 0], batch)
    np.testing.assert_equal(memory.relabel(batch, lambda x: x, **horizon), batch)

    goals = memory.steps_at(memory.later_in_episode(batch.position)).next_observation["at"]

    def toward_the_goal(stored):
        reached = (stored.next_observation["at"] == goals)[..., 0]
        return stored._replace(
            observation=stored.observation | {"goal": goals},
            next_observation=stored.next_observation | {"goal": goals},
            reward=reached - 1.0,
            terminated=reached,
        )

    changed = memory.relabel(batch, toward_the_goal, **horizon)
    for i, (position, [goal]) in enumerate(zip(batch.position, goals, strict=True)):
        episode, first = steps[position].episode, place(steps[position])
        last = min(first + td_steps - 1, [x.next_at for x in episode].index(goal))

        def reward(step, goal=goal):
            return (step.next_at == goal) - 1.0

        reached = episode[last].next_at == goal
        expected = {
            "observation": window(episode, first, sizes, goal, reward),
            "reward": sum(0.5**k * reward(x) for k, x in enumerate(episode[first : last + 1])),
            "terminated": reached,
            "truncated": False,  # as no episode ends before its goal
            "next_observation": window(episode, last + 1, sizes, goal, reward),
            "next_action_mask": mask(episode[last].next_at),
            "steps": last - first + 1,
        }
        found = tree_map(lambda x, i=i: x[i], changed)
        np.testing.assert_equal({name: getattr(found, name) for name in expected}, expected)


@given(n_envs=st.integers(1, 3), n_steps=st.integers(1, 4), seed=st.integers(0, 100))
def test_the_index_is_the_same_when_steps_come_in_rollouts(n_envs, n_steps, seed):
    rng, memory = np.random.default_rng(seed), make("numpy", None, 24, n_envs, extras=None)
    ended, ring = rng.random((10 * n_steps, n_envs)) < 0.3, Storage.of(memory).ring()
    for part in ended.reshape(10, n_steps, n_envs):
        zero = np.zeros(part.shape)
        steps = seen(zero), zero, zero, part + zero, zero, seen(zero), None, zero + 1
        ring.add(Rollout(*steps, mask(zero), mask(zero), None, None))
    ended[-1] = True
    positions = memory[:].position
    for position, last in zip(positions, memory.last_in_episode(positions), strict=True):
        assert last == position + n_envs * np.argmax(ended.ravel()[position::n_envs])


def test_later_steps_are_equally_likely_in_an_unfinished_episode_longer_than_the_ring():
    memory = make("numpy", None, 8)
    fill(memory, 1, 30, end_chance=0)
    drawn = memory.later_in_episode(np.full(8000, 26))
    assert np.bincount(drawn - 26) / 8000 == pytest.approx([0.25] * 4, abs=0.02)


def test_an_episode_that_no_longer_terminates_is_cut_off_where_it_did():
    memory = rlnb.ReplayMemory(NUMBER, spaces.Discrete(2), 10)
    for at, ends in (0, False), (1, True), (7, False):
        memory.add([at], 0, 1.0, [at + 1], ends)
    horizon = {"td_steps": 3, "gamma": 0.5}
    batch = memory.get([0], **horizon)
    batch = memory.relabel(batch, lambda x: x._replace(terminated=0 * x.reward), **horizon)
    assert (batch.reward, batch.steps, batch.terminated, batch.truncated) == (1.5, 2, 0, 1)
    assert batch.next_observation == 2
    assert memory[1].terminated == 1


def test_sequences_start_by_priority_and_carry_its_weight():
    memory = make("numpy", None, 8, prioritized=True)
    fill(memory, 1, 2, end_chance=0)
    memory.prioritize([0, 1], [1, 3], alpha=1)
    batch = memory.sample_sequences(400, 2)
    assert np.bincount(batch.position[0]) == pytest.approx([100, 300], abs=1)
    assert batch.weight[:, 0] == pytest.approx([1, 1])
    assert batch.weight[:, -1] == pytest.approx([1 / 3, 0], abs=1e-3)


def test_a_file_keeps_the_fields_and_the_index(tmp_path):
    with make("disk", tmp_path, 12, 2) as memory:
        steps = fill(memory, 2, 20, 0.2)
    with rlnb.ReplayMemory.open(tmp_path / "replay.h5") as memory:
        assert memory.extras == EXTRAS
        check_episodes(memory, [x for x in steps[-12:] if x.valid])
        assert memory.to_frame()["number"].tolist() == memory.to_frame().index.tolist()
    with pytest.raises(ValueError, match=r"extras .*index_episodes True, not False"):
        make("disk", tmp_path, 12, 2, extras=None, index_episodes=False)


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_files_give_sequences(version, tmp_path):
    stored = Path(__file__).parents[1] / f"fixtures/replay_v{version}.h5"
    with rlnb.ReplayMemory.open(shutil.copy(stored, tmp_path)) as memory:
        batch = memory.sample_sequences(5, 2)
        assert memory.extras == {}
        np.testing.assert_equal(batch.reward, memory.steps_at(batch.position).reward)


def test_the_index_is_right_wherever_a_write_is_cut_short(monkeypatch):
    put = arrays.NUMPY.put
    for allowed in range(14):
        memory = rlnb.ReplayMemory(NUMBER, spaces.Discrete(2), 10, index_episodes=True)
        memory.add([0], 0, 0, [1])
        writes = [put] * allowed  # one more raises an IndexError
        with monkeypatch.context() as patch, contextlib.suppress(IndexError):
            patch.setattr(arrays.NUMPY, "put", lambda *x, left=writes: left.pop()(*x))
            memory.add([1], 0, 0, [2])
        last = len(memory) - 1
        assert memory.last_in_episode(0) == last
        memory.add([50], 0, 0, [51])
        assert memory.last_in_episode(0) == last
    assert last == 1


def test_logged_steps_keep_extra_fields():
    steps = {"observation": [[0], [1]], "next_observation": [[1], [2]], "terminated": False}
    memory = rlnb.ReplayMemory.from_arrays(
        NUMBER,
        spaces.Discrete(2),
        **steps,
        action=[0, 1],
        reward=[0, 0],
        extras={"expert": [True, False]},
        index_episodes=True,
    )
    assert memory[:].extras["expert"].tolist() == [True, False]
    assert memory.last_in_episode(0) == 1


@pytest.mark.parametrize(
    ("extras", "words"),
    [
        (["a"], "a shape and a dtype"),
        ({"a": "float32"}, "a shape and a dtype"),
        ({"a": ((None,), "float32")}, "1 or more"),
        ({"a/b": ((), "float32")}, "must be a word"),
        ({"a": ((0,), "float32")}, "1 or more"),
        ({"a": ((), tf.int32)}, "must be one of"),
    ],
)
def test_a_bad_declaration_is_named(extras, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rlnb.ReplayMemory(NUMBER, spaces.Discrete(2), 10, extras=extras)


def test_bad_use_is_named_and_changes_nothing():
    memory = rlnb.ReplayMemory(NUMBER, spaces.Discrete(2), 2, extras={"a": ((), "uint8")})
    for extras, words in [
        (None, r"keeps \['a'\]"),
        ({"a": 1, "b": 1}, "no extra field 'b'"),
        ({"a": [1, 2]}, "shape"),
        ({"a": 300}, "cannot hold 300"),
    ]:
        with pytest.raises(ValueError, match=words):
            memory.add([0], 0, 0, [1], extras=extras)
    with pytest.raises(ValueError, match="empty"):
        memory.sample_sequences(1, 1)
    for t in range(3):
        memory.add([t], 0, 0, [t + 1], extras={"a": t})
    with pytest.raises(ValueError, match="length must be"):
        memory.sample_sequences(1, 0)
    with pytest.raises(ValueError, match="index_episodes=True"):
        memory.later_in_episode([1])
    with pytest.raises(IndexError, match="from 1 to 2, and not 0"):
        memory.steps_at([0])
    with pytest.raises(ValueError, match="td_steps and gamma"):
        memory.relabel(memory.get([0], td_steps=2), lambda x: x)
    with pytest.raises(ValueError, match=r"relabelled reward must have shape \(1, 2\)"):
        memory.relabel(memory[:], lambda x: x._replace(reward=x.observation))
    with pytest.raises(TypeError, match="_replace"):
        memory.relabel(memory[:], lambda x: None)

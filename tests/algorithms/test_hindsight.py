"""Hindsight relabelling: its batches against hand-worked ones, and the tasks that it refuses."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from goal_tasks import Line, SmoothLine
from gymnasium import spaces
from helpers import all_variables, small_dqn, train, weights

import rlnb
from rlnb.core import tf

FILLING = {"eager": True, "gradient_steps": 0, "train_freq": 60, "batch_size": 400}


def filled(env, cls=None, steps=120, **settings):
    """An agent that has stored random steps, and learned nothing."""
    own = {"hindsight": 4, "epsilon": 1.0} | FILLING | settings
    return train(small_dqn(env, cls, **own), steps)


def drawn(agent):
    """A relabelled batch as NumPy arrays, and the same steps as they were stored."""
    with agent._run.learner.live():
        batch = agent.replay.sample(rlnb.core.Random(1))
    batch = tf.nest.map_structure(lambda x: x if x is None else x.numpy(), tuple(batch))
    batch = rlnb.core.Batch(*batch)
    return batch, agent.memory[batch.position]


def place(observation, key="achieved_goal"):
    return observation[key][:, 0]


def on_goal(batch):
    return place(batch.next_observation) == place(batch.observation, "desired_goal")


def later_places(agent, position):
    """Where this step led, and where each later one of its episode did."""
    last = int(agent.memory.last_in_episode(np.array([position]))[0])
    return place(agent.memory[np.arange(position, last + 1)].next_observation).tolist()


# ---- The batches ----


def test_four_rows_in_five_get_a_goal_from_later_in_their_episode():
    agent = filled(Line(goals=[50]))
    batch, real = drawn(agent)
    goals = place(batch.observation, "desired_goal")
    changed = goals != 50
    assert changed.mean() == pytest.approx(0.8, abs=0.06)
    for position, goal in zip(batch.position[changed][:40], goals[changed], strict=False):
        assert goal in later_places(agent, position)
    np.testing.assert_array_equal(place(batch.next_observation, "desired_goal"), goals)
    np.testing.assert_array_equal(batch.reward, np.where(on_goal(batch), 0, -1))
    np.testing.assert_array_equal(batch.action, real.action)
    assert not batch.terminated.any()
    assert (place(real.observation, "desired_goal") == 50).all()


@pytest.mark.thorough
def test_the_final_strategy_takes_the_end_of_the_episode():
    agent = filled(Line(goals=[50]), hindsight=10**6, hindsight_goal="final", batch_size=20)
    batch, _ = drawn(agent)
    last = [later_places(agent, position)[-1] for position in batch.position]
    assert place(batch.observation, "desired_goal").tolist() == last


@pytest.mark.quick_cases("True")
@pytest.mark.parametrize("ends", [False, True])
def test_real_steps_show_whether_the_goal_ends_an_episode_and_a_pit_ends_it_anyway(ends):
    batch, real = drawn(filled(Line(ends, pit=-1, goals=[2])))
    in_the_pit = place(batch.next_observation) == -1
    np.testing.assert_array_equal(batch.terminated, in_the_pit | (ends & on_goal(batch)))
    # An episode that only the real goal ended is now cut off there, and so bootstraps.
    reopened = (real.terminated > 0) & (batch.terminated == 0)
    assert batch.truncated[reopened].all()


class Declared(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(achieved_goal[0] == desired_goal[0])


@pytest.mark.thorough
def test_compute_terminated_is_heeded_before_any_real_success():
    batch, _ = drawn(filled(gym.wrappers.OrderEnforcing(Declared(ends=True, goals=[50]))))
    np.testing.assert_array_equal(batch.terminated, on_goal(batch))
    assert batch.terminated.any()


@pytest.mark.thorough
def test_a_target_of_several_steps_stops_where_the_new_goal_is_reached():
    agent = filled(Declared(ends=True, goals=[50]), td_steps=3, gamma=0.5, batch_size=40)
    batch, _ = drawn(agent)
    for i, goal in enumerate(place(batch.observation, "desired_goal")):
        path = later_places(agent, batch.position[i])[:3]
        reaches = goal in path
        misses = path.index(goal) if reaches else len(path)
        assert batch.reward[i] == -[0, 1, 1.5, 1.75][misses]
        assert (batch.steps[i], batch.terminated[i]) == (misses + reaches, reaches)


class Effortful(Line):
    """Going right costs 3 more, which only such a step's info says."""

    def info(self, action):
        return super().info(action) | ({"effort/right": 3} if action else {})

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - info.get(
            "effort/right", 0
        )


@pytest.mark.thorough
def test_what_compute_reward_reads_of_info_is_stored_and_rewards_are_clipped():
    batch, _ = drawn(filled(Effortful(ends=True), clip_rewards=3.5))
    reward = np.where(on_goal(batch), 0, -1) - 3 * batch.action
    np.testing.assert_array_equal(batch.reward, np.maximum(reward, -3.5))
    np.testing.assert_array_equal(batch.terminated, on_goal(batch))


@pytest.mark.thorough
def test_a_new_value_of_the_tasks_parameter_is_paid():
    agent = filled(Line(goals=[50]))
    agent.set(env__cost=7.0)
    batch, _ = drawn(train(agent, 1))
    relabelled = place(batch.observation, "desired_goal") != 50
    assert set(batch.reward[relabelled]) == {0, -7}


@pytest.mark.thorough
def test_normalising_allows_for_the_goals_of_hindsight():
    agent = filled(Line(goals=[3]))
    assert (agent.config.normalize_observations, agent.config.gamma) == (True, 0.95)
    places = place(agent.memory[:].observation)
    both = np.concatenate([places, np.full_like(places, 3)])
    moments = agent.network.moments["desired_goal"]
    assert moments.mean.numpy() == pytest.approx(both.mean(), rel=1e-4)
    assert moments.variance.numpy() == pytest.approx(both.var(), rel=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_environment(mode):
    envs = gym.vector.SyncVectorEnv([lambda: Effortful(ends=True)] * 2, autoreset_mode=mode)
    batch, _ = drawn(filled(envs, n_envs=2))
    np.testing.assert_array_equal(batch.reward, np.where(on_goal(batch), 0, -1) - 3 * batch.action)
    np.testing.assert_array_equal(batch.terminated, on_goal(batch))


class Priced(rlnb.BitFlip):
    """A tensor task whose reward reads a parameter, and its info."""

    price = 2.0

    def step(self, state, action, random):
        state, _, ended = super().step(state, action, random)
        goals = state["achieved_goal"], state["desired_goal"]
        return state, self.compute_reward(*goals, self.info(state)), ended

    def info(self, state):
        return {"ones": tf.reduce_sum(state["achieved_goal"], axis=1)}

    def compute_reward(self, achieved_goal, desired_goal, info):
        missed = ~self.compute_terminated(achieved_goal, desired_goal, info)
        return -self.price * tf.cast(missed, tf.float32) - tf.cast(info.get("ones", 0), tf.float32)


@pytest.mark.thorough
def test_a_tensor_task_on_the_compiled_loop_follows_its_parameter():
    agent = train(small_dqn(Priced(6), hindsight=4, batch_size=64), 100)
    assert agent.loop == "compiled"
    for price in 2.0, 5.0:
        agent.set(env__price=price)
        step = agent.step()
        chosen, after = step.notes["relabelling"]["chosen"], step.batch.next_observation
        reached = (after["achieved_goal"] == after["desired_goal"]).all(axis=1)
        reward = -price * ~reached - after["achieved_goal"].sum(axis=1)
        np.testing.assert_array_equal(step.batch.reward[chosen], reward[chosen])
        np.testing.assert_array_equal(step.batch.terminated, reached)


# ---- What is refused ----


def changed(**methods):
    return type("Changed", (Line,), methods)


def scaled_goals(env):
    def scale(seen):
        return {key: x / 10 for key, x in seen.items()}

    return gym.wrappers.TransformObservation(env, scale, env.observation_space)


def showing_the_way(self):
    return Line.seen(self) | {"observation": np.array([self.goal - self.place], np.float32)}


def paying_more(self, action):
    seen, reward, *rest = Line.step(self, action)
    return seen, reward - 0.25 * action, *rest


def distance(self, achieved_goal, desired_goal, info):
    return -abs(achieved_goal[0] - desired_goal[0]) - 0.1 * achieved_goal[0]


UNFIT = {
    "must be a Dict": lambda: gym.wrappers.FlattenObservation(Line()),
    "no method compute_reward": lambda: type("Bare", (rlnb.Bandit,), {
        "observation_space": Line.observation_space,
        "observe": lambda self, x: dict.fromkeys(Line.observation_space, tf.zeros([len(x), 1])),
    })(),
    "a wrapper changes its reward, as from -1 to -2": lambda: gym.wrappers.TransformReward(
        Line(goals=[50]), lambda reward: 2 * reward
    ),
    "a wrapper changes its achieved_goal": lambda: scaled_goals(Line(goals=[50])),
    "a step paid -1.25, but compute_reward gives -1": lambda: changed(step=paying_more)(goals=[50]),
    "the same whatever the goal is": changed(
        compute_reward=lambda self, *_: -float(self.place != self.goal)
    ),
    r"info\['is_success'\], which is about the real goal": changed(
        compute_reward=lambda self, a, b, info: 5 * info["is_success"] - abs(a - b)[0]
    ),
    r"needs info\['mood'\], which cannot be stored": changed(
        compute_reward=lambda self, a, b, info: len(info["mood"]) - abs(a - b)[0]
    ),
    "compute_terminated is true for a step after which": lambda: Declared(ends=False),
    "Give the task a compute_terminated": lambda: changed(compute_reward=distance)(pit=1),
    r"observation\['observation'\]\[0\] follows from the goal": lambda: changed(
        seen=showing_the_way
    )(goals=range(10, 20)),
    r"info\['gap'\] follows from the goal": lambda: changed(
        info=lambda self, action: {"gap": abs(self.goal - self.place)},
        compute_reward=lambda self, a, b, info: (a == b)[0] - info["gap"],
    )(goals=range(10, 20)),
    "arrays of one kind": changed(
        observation_space=spaces.Dict(
            {**Line.observation_space, "desired_goal": spaces.Box(-9, 9, (1,), np.int64)}
        )
    ),
}  # fmt: skip


@pytest.mark.parametrize("cause", UNFIT)
def test_a_task_that_would_be_relabelled_wrongly_is_refused_at_once(cause):
    with pytest.raises(ValueError, match=f"hindsight cannot relabel the steps of .*{cause}"):
        small_dqn(UNFIT[cause](), hindsight=4)


@pytest.mark.thorough
def test_a_fault_that_shows_only_in_training_stops_it():
    class RareBonus(gym.Wrapper):
        bonus = 0.0

        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            return seen, reward + self.bonus * (reward == 0), *rest

    env = RareBonus(Line())
    agent = filled(env, steps=60)
    env.bonus = 10.0
    with pytest.raises(ValueError, match="a step paid 10, but compute_reward gives 0"):
        train(agent, 120)
    env.bonus = 0.0
    assert train(agent, 60).steps >= 180


@pytest.mark.thorough
def test_rounding_at_a_threshold_and_a_goal_that_moves_on_are_no_faults():
    class Fine(Line):
        def seen(self):
            seen = super().seen()
            return seen | {key: 0.7 + 0.1 * seen[key] for key in ("achieved_goal", "desired_goal")}

        def compute_reward(self, achieved_goal, desired_goal, info):
            return -float(abs(achieved_goal - desired_goal)[0] > 0.1)

        def step(self, action):
            _, reward, *rest = super().step(action)
            self.goal += 5 * (reward == 0)
            return self.seen(), reward, *rest

    assert filled(Fine(goals=range(-3, 4))).steps == 120


def test_settings_that_cannot_work_with_it_are_refused():
    class OwnBuild(rlnb.DQN):
        def make_replay(self):
            return rlnb.Replay(self)

    with pytest.raises(ValueError, match="hindsight cannot be used with recurrent"):
        rlnb.DQN(Line(), hindsight=4, recurrent=8)
    with pytest.raises(ValueError, match="hindsight cannot be used with reward_terms"):
        small_dqn(Line(), hindsight=4, reward_terms={"is_success": 1.0})
    with pytest.raises(ValueError, match="hindsight would have no effect"):
        small_dqn(Line(), OwnBuild, hindsight=4)
    with pytest.raises(TypeError, match="hindsight=4 in place of HerReplayBuffer"):
        rlnb.SAC(SmoothLine(), replay_buffer_class=object)
    assert rlnb.DQN.Settings(hindsight=True).hindsight == 4


@pytest.mark.thorough
def test_another_task_is_examined_too():
    agent = filled(Line())
    with pytest.raises(ValueError, match="a wrapper changes its achieved_goal"):
        agent.set_env(scaled_goals(Line()))
    agent.set_env(Line(ends=True, cost=3.0))
    batch, _ = drawn(train(agent, 240))
    assert -3 in batch.reward
    relabelled = abs(place(batch.observation, "desired_goal")) != 2
    np.testing.assert_array_equal(batch.terminated[relabelled], on_goal(batch)[relabelled])


# ---- The agent's tools ----

CASES = {
    "tensors": (rlnb.DQN, functools.partial(rlnb.BitFlip, 4)),
    "Python": (rlnb.DQN, functools.partial(Effortful, ends=True)),
    "SAC": (rlnb.SAC, functools.partial(SmoothLine, ends=True)),
}


def small(case, **settings):
    cls, task = CASES[case]
    sizes = {"hidden": (8,), "batch_size": 8, "buffer_size": 300, "learning_starts": 20}
    return cls(task(), seed=0, hindsight=4, **sizes | settings)


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES)
def test_step_shows_the_relabelling_and_success_is_a_curve(case):
    agent = train(small(case), 100)
    step = agent.step()
    chosen = step.notes["relabelling"]["chosen"]
    assert f"In hindsight, {chosen.sum()} of these 8 rows got a goal" in step._repr_html_()
    assert "The code computed" not in step._repr_html_()
    assert "Success rate of the training episodes" in [
        ax.get_title("left") or ax.get_title() for ax in agent.plot().axes
    ]
    episodes = agent.history.episodes
    assert episodes["is_success"][episodes["length"] < 4].all()

    board, before = rlnb.dashboard(agent, threaded=False), agent.steps
    board.run(20)
    board.close()
    assert board.error is None
    assert agent.steps > before


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES)
def test_it_rewinds_forks_and_loads(case, tmp_path):
    agent = train(small(case), 100)
    then = weights(agent)
    train(agent, 100)
    np.testing.assert_array_equal(weights(agent.rewind(100)), then)

    agent.save(tmp_path / "agent.rlnb")
    copies = agent.fork(), rlnb.load(tmp_path / "agent.rlnb", env=CASES[case][1]())
    ours = {k: x.numpy() for k, x in all_variables(agent).items() if "/goals/" in k}
    for copy in copies:
        assert copy.replay.goals.evidence == ours["replay/goals/evidence"]
    if agent.loop == "hosted":  # whose copies start new episodes
        agent.set(env__cost=9.0)  # which must not reach them
        agent = copies[0].fork()
    for copy in agent, *copies:
        train(copy, 40)
    for copy in copies:
        np.testing.assert_array_equal(weights(copy), weights(agent))


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["tensors", "Python"])
def test_on_disk_with_priorities_and_offline(case, tmp_path):
    with train(small(case, replay_path=tmp_path / "steps.h5", prioritized=True), 100) as agent:
        assert agent.step().notes["relabelling"]["chosen"].any()
        with agent.fork() as fork:
            assert fork.replay.goals.evidence == agent.replay.goals.evidence
            before = weights(fork)
            assert (weights(train(fork, 20, offline=True)) != before).any()


@pytest.mark.thorough
def test_a_population_and_export(tmp_path):
    group = rlnb.population(rlnb.DQN, rlnb.BitFlip(4), seeds=2, hindsight=4, hidden=(8,))
    group.learn(1200, display=False)
    assert all("is_success" in member.history.episodes for member in group)

    agent = train(small("Python"), 100)
    agent.export(tmp_path / "policy.keras")
    seen = agent.memory[:].observation
    policy = tf.keras.models.load_model(tmp_path / "policy.keras")
    inputs = {f"observation_{key}": x for key, x in seen.items()}
    np.testing.assert_array_equal(policy(inputs), agent.predict(seen)[0])


# ---- The built-in task ----


def test_bit_flipping_by_hand():
    env = rlnb.BitFlip(3)
    state = {"achieved_goal": [[0, 1, 1], [0, 1, 1]], "desired_goal": [[1, 1, 1], [1, 1, 1]]}
    state = {key: tf.constant(x, tf.int64) for key, x in state.items()}
    after, reward, ended = env.step(state, tf.constant([0, 2]), rlnb.core.Random(0))
    assert after["achieved_goal"].numpy().tolist() == [[1, 1, 1], [0, 1, 0]]
    assert (reward.numpy().tolist(), ended.numpy().tolist()) == ([0, -1], [True, False])
    assert not env.info(env.reset(200, rlnb.core.Random(0)))["is_success"].numpy().any()

    picture = env.render({key: x.numpy()[1] for key, x in after.items()})
    red, green = ((picture == x).all(axis=2).sum() for x in [(209, 73, 91), (46, 139, 87)])
    assert red / green == pytest.approx(2, rel=0.1)  # two bits are wrong, and one is right


@pytest.mark.thorough
def test_through_gymnasium_it_is_a_goal_task_in_python():
    agent = filled(gym.make("rlnb/BitFlip-v0"), steps=60)
    batch, _ = drawn(agent)
    after = batch.next_observation
    reached = (after["achieved_goal"] == after["desired_goal"]).all(axis=1)
    np.testing.assert_array_equal(batch.reward, reached - 1)
    assert not gym.make("rlnb/Bandit-v0").has_wrapper_attr("compute_reward")

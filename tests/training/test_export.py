"""An exported policy picks the actions of `predict`, in a process that has no rlnb."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import Anything, full_disk, small_case, train
from optree import tree_flatten_with_path
from own_tasks import Dials, Game

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import variables_of
from rlnb.envs.spaces import stack

BOX, PARTS = spaces.Box(-5, 5, (3,)), spaces.MultiDiscrete([3, 2, 4], start=[-1, 0, 5])
MIXED = spaces.Dict(
    {"stock level": BOX, "z": spaces.Tuple([spaces.MultiBinary(3), PARTS, spaces.Discrete(3)])}
)
TABLE = spaces.Tuple([spaces.Discrete(4, start=-1), spaces.MultiDiscrete([2, 3])])
PICTURE, FOUR = spaces.Box(0, 255, (2, 13, 13), np.uint8), spaces.Discrete(4, start=2)
RANGE = spaces.Box(np.float32([16, -np.inf]), np.float32([28, 0]))
FREE = spaces.Box(-np.inf, np.inf, (2,))
BOUNDED = spaces.Box(np.float32([16, -3]), np.float32([28, 0]))
ROWS, STEPS = 7, 5


def layers_of_all_kinds(space, actions):
    layers, x = keras.layers, keras.Input((4, 3))
    y = layers.Conv1D(4, 2, padding="same", activation="gelu")(layers.BatchNormalization()(x))
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 3)(y, y))
    y = layers.Bidirectional(layers.GRU(3, return_sequences=True))(layers.Dropout(0.5)(y))
    y = layers.LeakyReLU()(layers.LSTM(5)(y))
    return keras.Model(x, [layers.Dense(2)(y), layers.Dense(1)(y)])


class Own(rlnb.Agent):
    """It carries a count from step to step, which does not start at 0."""

    def build(self):
        self.network = rlnb.Network(self, 2)

    def initial_state(self, n):
        return {"count": tf.fill([n, 1], 3.0)}

    def act(self, percept, state, random, explore):
        count = tf.where(percept.episode_start[:, None], 3.0, state["count"]) + 1
        return tf.tanh(self.network(percept.observation)) * count + [22, -4], {"count": count}

    def update(self, rollout, random):
        return {}


def masked(form):
    mask = np.ones(24 if form == "joint" else 9, bool)
    return gym.wrappers.TransformObservation(Dials(PARTS, 0, mask), lambda x: x.repeat(3), BOX)


CASES = {
    "QLearning": (rlnb.QLearning, Anything(TABLE, FOUR), {}),
    "SARSA, a mask": (rlnb.SARSA, Game("method"), {}),
    "DQN, a Dict, dueling": (rlnb.DQN, Anything(MIXED, PARTS), {"dueling": True}),
    "DQN, a window": (rlnb.DQN, Anything(BOX, FOUR), {"history_sizes": (3, 2, 2)}),
    "DQN, masked parts": (rlnb.DQN, masked("parts"), {}),
    "DQN, a mask in a Dict": (rlnb.DQN, Game("observation"), {}),
    "REINFORCE, switches": (rlnb.REINFORCE, Anything(BOX, spaces.MultiBinary((2, 2))), {}),
    "Imitation, Elman": (rlnb.Imitation, Anything(BOX, FOUR), {"recurrent": 4, "cell": "elman"}),
    "A2C, pictures": (rlnb.A2C, Anything(PICTURE, FREE), {"convolutions": [(4, 3, 2, 2)]}),
    "A2C, whole numbers": (rlnb.A2C, Anything(BOX, spaces.Box(0, 500, (2,), int)), {}),
    "PPO, bounds": (rlnb.PPO, Anything(BOX, RANGE), {"normalize_observations": True}),
    "PPO, LSTMs": (rlnb.PPO, Anything(MIXED, RANGE), {"recurrent": (4, 3), "history_sizes": 2}),
    "PPO, masked parts": (rlnb.PPO, masked("parts"), {"history_sizes": (1, 1, 0)}),
    "PPO, a joint mask": (rlnb.PPO, masked("joint"), {}),
    "PPO, own": (rlnb.PPO, Anything(BOX, FREE), {"history_sizes": 4, "model": layers_of_all_kinds}),
    "A3C, a navigator": (rlnb.A3C, "rlnb/Maze-v0", {"recurrent": (4, 4), "hidden": 8}),
    "GA3C, a number": (rlnb.GA3C, Anything(spaces.Box(0, 1, ()), spaces.Box(-1, 1, ())), {}),
    "SAC": (rlnb.SAC, Anything(BOX, BOUNDED), {"hidden": 8}),
    "TD3": (rlnb.TD3, Anything(MIXED, BOUNDED), {"hidden": 8}),
    "QRDQN": (rlnb.QRDQN, Anything(BOX, FOUR), {"dueling": True}),
    "RND": (rlnb.RND, Anything(BOX, FOUR), {"hidden": 8}),
    "DoubleQLearning": (rlnb.DoubleQLearning, Anything(TABLE, FOUR), {}),
    "SARSALambda, tiles": (rlnb.SARSALambda, Anything(BOX, FOUR), {"tilings": 4, "tiles": 3}),
    "CQL": (rlnb.CQL, *small_case("CQL")),
    "IQL": (rlnb.IQL, small_case("IQL")[0], small_case("IQL")[1] | {"hidden": (32, 32)}),
    "DPO, a transformer": (rlnb.DPO, rlnb.Sorting(2, 10), {"model": rlnb.transformer}),
    "an algorithm of one's own": (Own, Anything(BOX, RANGE), {}),
}

PLAY = """
import pickle, sys
import numpy as np

kind, folder = sys.argv[1:]
for name in "rlnb", "gymnasium", *(["tensorflow", "keras"] if kind == "onnx" else []):
    sys.modules[name] = None  # so that importing it fails


def opened(path):
    if kind == "keras":
        import keras

        model = keras.saving.load_model(path)
        specs = {x.name: (x.shape, x.dtype) for x in model.inputs}

        def run(given):
            found = model(given if len(given) > 1 else given["observation"])
            return found if isinstance(found, dict) else {"action": found}

        return specs, run
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    types = {"float": "float32"}
    specs = {x.name: (x.shape, types.get(x.type[7:-1], x.type[7:-1])) for x in session.get_inputs()}
    names = [x.name for x in session.get_outputs()]
    return specs, lambda given: dict(zip(names, session.run(None, given)))


results = {}
for case, steps in pickle.load(open(f"{folder}/inputs", "rb")).items():
    specs, run = opened(f"{folder}/{case}.{kind}")
    rows = len(steps[0]["reward"])
    state = {k: np.zeros((rows, *s[1:]), t) for k, (s, t) in specs.items() if k.startswith("state")}
    results[case] = []
    for inputs in steps:
        found = {k: np.asarray(x) for k, x in run({k: (inputs | state)[k] for k in specs}).items()}
        state = {name: found[f"next_{name}"] for name in state}
        results[case].append(found["action"])
pickle.dump(results, open(f"{folder}/{kind}", "wb"))
"""


def played(agent, random):
    """The inputs of some steps by name, and what `predict` does with them."""
    space, task, state = agent.observation_space, agent._run.task, None
    space.seed(1)
    for t in range(STEPS):
        observation = stack(space, [space.sample() for _ in range(ROWS)])
        given = {"episode_start": (random.random(ROWS) < 0.3) | (t == 0)}
        given["reward"] = random.normal(size=ROWS).astype("f4")
        if task.has_mask and not isinstance(observation, dict):
            given["action_mask"] = random.random((ROWS, task.actions.mask_size)) < 0.6
        action, state = agent.predict(observation, state, **given)
        for path, x in zip(*tree_flatten_with_path(observation)[:2], strict=True):
            given["_".join(map(str, ["observation", *path])).replace(" ", "_")] = x
        yield given, action


@pytest.mark.thorough
@pytest.mark.parametrize("cases", [[*CASES][:13], [*CASES][13:]], ids=["first", "second"])
def test_it_picks_the_actions_of_predict(cases, tmp_path):
    inputs, expected, random = {}, {}, np.random.default_rng(0)
    for case in cases:
        cls, env, settings = CASES[case]
        with cls(env, seed=0, eager=True, **settings) as agent:
            # Weights and statistics far from their first values, so that each one matters.
            for path, v in variables_of(agent._run.network).items():
                if v.dtype.is_floating:
                    positive = "variance" in path or "others" in path
                    size = 1.5 / np.prod(v.shape[:-1]) ** 0.5 if len(v.shape) > 1 else 0.1
                    noise = random.normal(0, size, v.shape)
                    v.assign(abs(noise) + 0.5 if positive else noise)
            inputs[case], expected[case] = zip(*played(agent, random), strict=True)
            assert len(np.unique(expected[case])) > 1, case
            for kind in "onnx", "keras":
                agent.export(tmp_path / f"{case}.{kind}")
    (tmp_path / "inputs").write_bytes(pickle.dumps(inputs))
    for kind in "onnx", "keras":
        command = [sys.executable, "-c", PLAY, kind, str(tmp_path)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        for case, actions in pickle.loads((tmp_path / kind).read_bytes()).items():
            np.testing.assert_allclose(actions, expected[case], 1e-4, 1e-4, err_msg=case + kind)


def test_a_trained_policy_has_one_input_and_one_output(tmp_path):
    agent = train(rlnb.PPO("Pendulum-v1", seed=0, normalize_observations=True), 4000)
    agent.export(path := tmp_path / "policy.ONNX")
    session = onnxruntime.InferenceSession(path)
    ends = [(x.name, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]
    assert ends == [("observation", ["batch", 3]), ("action", ["batch", 1])]
    seen = np.float32([[0.6, 0.8, -2]])
    found = session.run(None, {"observation": seen})[0]
    np.testing.assert_allclose(found, agent.predict(seen)[0], atol=1e-5)

    before = path.read_bytes()
    with full_disk(100), pytest.raises(OSError, match="policy"):
        agent.export(path)
    assert [x.read_bytes() for x in Path(tmp_path).iterdir()] == [before]


def test_what_cannot_be_exported_says_why(tmp_path, monkeypatch):
    def exported(act, name="policy.keras"):
        type("Odd", (Own,), {"act": act})(Anything(BOX, RANGE), seed=0).export(tmp_path / name)

    with pytest.raises(ValueError, match=r"\*.onnx or \*.keras"):
        exported(Own.act, "policy.h5")
    with pytest.raises(ValueError, match="the operation Cumsum"):
        exported(lambda self, percept, *_: tf.cumsum(self.network(percept.observation), 1))
    with pytest.raises(ValueError, match="such as random ones"):
        exported(lambda self, percept, _, random, __: random.normal([percept.reward.shape[0], 2]))
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(ImportError, match=r"pip install .*onnxruntime"):
        exported(Own.act, "policy.onnx")
    assert not list(tmp_path.iterdir())


FAR = spaces.Box(np.float32([900, -5, 0]), np.float32([1100, 5, 1e-2]))


def far():
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Anything(FAR, RANGE)))


def far_in_a_vector():
    envs = gym.vector.SyncVectorEnv([lambda: Anything(FAR, RANGE)] * 2)
    return gym.wrappers.vector.NormalizeObservation(envs)


@pytest.mark.filterwarnings("error:.*wrappers")
@pytest.mark.parametrize("env", [far(), far, far_in_a_vector()], ids=["one", "function", "vector"])
def test_the_statistics_of_normalize_observation_are_in_the_file(env, tmp_path):
    agent = rlnb.A2C(env, seed=0, hidden=(), n_steps=10, eager=True)
    agent.model.set_weights([np.ones_like(w) / 9 for w in agent.model.get_weights()])
    train(agent, 20).export(tmp_path / "policy.keras")
    learned = agent._run.task.training.statistics()
    mean, variance = (learned[f"NormalizeObservation1/obs_rms/{x}"] for x in ("mean", "var"))
    raw = np.float32([[950, -4, 0.001], [1010, 1, 0.002], [1000, -1, 0.009]])
    wanted, _ = agent.predict(np.float32((raw - mean) / np.sqrt(variance + 1e-8)))
    assert len(np.unique(wanted[:, 0])) == 3
    found = keras.saving.load_model(tmp_path / "policy.keras")(raw)
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


class Centred(gym.Wrapper):
    """Takes a running mean from the observations, or only keeps it."""

    def __init__(self, env, used):
        super().__init__(env)
        self.mean, self.used = np.zeros(3, np.float32), used

    def reset(self, **keywords):
        observation, info = self.env.reset(**keywords)
        self.mean = 0.9 * self.mean + 0.1 * observation
        return observation - self.used * self.mean, info


def test_learned_scaling_that_a_file_cannot_hold_is_refused(tmp_path):
    def exported(env):
        agent = rlnb.A2C(env, seed=0, hidden=(), n_envs=1, n_steps=10, eager=True)
        train(agent, 10).export(tmp_path / "policy.keras")

    with pytest.raises(ValueError, match="another wrapper changes"):
        exported(gym.wrappers.TransformObservation(far(), lambda x: x.clip(-10, 10), None))
    with pytest.raises(ValueError, match="the wrapper Centred has learned"):
        exported(Centred(Anything(BOX), used=True))
    assert not list(tmp_path.iterdir())
    exported(Centred(Anything(BOX), used=False))
    assert list(tmp_path.iterdir())

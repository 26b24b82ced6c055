import keras
import numpy as np
import pandas as pd
import pytest

import rlnb
from rlnb import core, maths
from rlnb.training import forking

SEEN = ["kelvin", "plan", "shop", "clock", "pair"]


def table(rows=600):
    """The logged offer follows from a category, and from a number on a large offset."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "kelvin": 300 + random.choice([-1, 1], rows) * random.uniform(1, 3, rows),
            "plan": random.choice(["basic", "plus é"], rows),
            "shop": random.choice([7, 3], rows),
            "clock": 1.7e9 + random.random(rows),
            "pair": [*random.random((rows, 2))],
            "pay": 1.0,
        },
        index=[f"r{i}" for i in range(rows)],
    )
    frame["offer"] = np.where(frame["plan"] == "basic", 10, np.where(frame["kelvin"] > 300, 50, 20))
    frame["way"] = np.where(frame["shop"] == 7, "call", "mail")
    frame["heat"] = frame["kelvin"] * 2
    return frame


def memory(frame, action="offer"):
    return rlnb.ReplayMemory.from_frame(frame, SEEN, action, reward="pay", categorical="shop")


@pytest.fixture(scope="module")
def clone():
    return rlnb.BehaviorCloning(memory(table()), seed=0).learn(500, display=False)


def test_predict_finds_columns_by_name_and_answers_with_labels(clone):
    frame = table()[:16]
    answer, _ = clone.predict(frame[frame.columns[::-1]])
    pd.testing.assert_series_equal(answer, frame["offer"])
    for row in frame.iloc[3], frame.iloc[3].to_dict():
        assert clone.predict(row)[0] == frame["offer"].iloc[3]
    arrays = clone.columns.to_observations(frame)
    assert clone.predict(arrays)[0].tolist() == frame["offer"].tolist()


def test_a_frame_that_does_not_fit_is_refused_with_the_cause(clone):
    frame = table()[:2]
    with pytest.raises(ValueError, match=r"'plan' must hold one of.*row 'r1' has 'gold'"):
        clone.predict(frame.assign(plan=["basic", "gold"]))
    with pytest.raises(ValueError, match="no column 'kelvin'"):
        clone.predict(frame.drop(columns="kelvin"))
    with pytest.raises(ValueError, match="'kelvin' must have no missing values"):
        clone.predict(frame.iloc[0].to_dict() | {"kelvin": None})


@pytest.mark.thorough
def test_the_columns_outlast_forking_loading_and_resetting(clone, tmp_path):
    frame = table()[:16]
    clone.save(tmp_path / "agent.rlnb", replay=True)
    loaded = rlnb.load(tmp_path / "agent.rlnb")
    for agent in clone.fork(), loaded, loaded.fork():
        assert agent.predict(frame)[0].equals(frame["offer"])
        assert agent.replay.memory.columns == clone.columns
    assert loaded.predict(frame[:0])[0].empty
    forking.reset(loaded)
    assert loaded.columns == clone.columns

    renamed = table().replace({"offer": {50: 60}})
    with pytest.raises(ValueError, match=r"columns=agent\.columns"):
        rlnb.load(tmp_path / "agent.rlnb", data=memory(renamed))


@pytest.mark.thorough
def test_an_explanation_is_in_the_tables_terms(clone):
    frame = table()
    explanation = clone.explain(frame[frame["offer"] == 50].iloc[0], background=frame)
    assert explanation.action == 50
    assert [*explanation.effects.columns] == ["log odds of 50"]
    assert {*explanation.effects.iloc[:, 0].nlargest(2).index} == {"plan", "kelvin"}


class Regression(rlnb.Agent):
    """A user's own algorithm, which predicts each action's reward."""

    learns_offline = True

    class Settings(core.Dataset.Settings, rlnb.Agent.Settings):
        pass

    def build(self):
        self.network = core.QNetwork(self)
        self.replay = core.Dataset(self)
        self.descent = core.Descent(self, self.network)

    def act(self, percept, state, random, explore):
        return maths.greedy(self.network(percept.observation), percept.action_mask)

    def loss(self, batch):
        q = maths.pick(self.network(batch.observation, training=True), batch.action)
        return core.tf.reduce_mean((q - batch.reward) ** 2), {}

    def update(self, rollout, random):
        return self.descent.step(self.loss, self.replay.sample(random))


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.CQL, Regression])
def test_values_come_with_the_frames_index_and_the_actions_labels(cls):
    frame = table(6000)
    tried = np.random.default_rng(1).choice([10, 20, 50], len(frame))
    logs = frame.assign(offer=tried, pay=1.0 * (tried == frame["offer"]))
    agent = cls(memory(logs), seed=0).learn(2000, display=False)
    q = agent.q_values(frame)
    assert (q.idxmax(axis=1) == frame["offer"]).mean() > 0.95
    assert agent.predict(frame)[0].tolist() == q.idxmax(axis=1).tolist()
    pd.testing.assert_series_equal(agent.value(frame), q.max(axis=1), check_names=False)
    assert agent.q_values(frame.iloc[0]).to_dict() == pytest.approx(q.iloc[0].to_dict(), abs=1e-4)


def run_exported(agent, path, frame):
    """The file's outputs by name, for the first step of an episode in each row."""
    agent.export(path)
    inputs = {name: np.array(frame[name].tolist(), float) for name in SEEN if name != "plan"}
    inputs["plan"] = frame["plan"].to_numpy(object)
    if path.suffix == ".keras":
        model = keras.saving.load_model(path)
        state = [x for x in model.inputs if x.name not in inputs]
        others = {x.name: np.ones([len(frame), *x.shape[1:]], x.dtype) for x in state}
        outputs = {name: x.numpy() for name, x in model(others | inputs).items()}
        return {k: np.char.decode([*x]) if x.dtype == object else x for k, x in outputs.items()}
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    types = {"tensor(bool)": bool, "tensor(int64)": "i8", "tensor(float)": "f4"}
    for x in session.get_inputs():
        inputs.setdefault(x.name, np.ones([len(frame), *x.shape[1:]], types.get(x.type)))
    return dict(
        zip([x.name for x in session.get_outputs()], session.run(None, inputs), strict=True)
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("action", "settings"), [(["way", "offer"], {}), (["heat", "offer"], {"history_sizes": 2})]
)
def test_an_exported_policy_goes_from_raw_columns_to_labels(tmp_path, action, settings):
    agent = rlnb.BehaviorCloning(memory(table(), action), seed=0, **settings)
    frame = table()[:16]
    wanted, _ = agent.learn(300, display=False).predict(frame)
    assert wanted.nunique().min() > 1
    for path in tmp_path / "policy.onnx", tmp_path / "policy.keras":
        found = run_exported(agent, path, frame)
        for name in action:
            assert found[name].tolist() == pytest.approx(wanted[name].tolist())


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["policy.onnx", "policy.keras"])
@pytest.mark.parametrize("unseen", [{"plan": "gold"}, {"shop": 5}])
def test_an_exported_policy_refuses_an_unseen_category(clone, tmp_path, name, unseen):
    with pytest.raises(Exception, match=r"unknown value in|should be in vocabulary"):
        run_exported(clone, tmp_path / name, table()[:2].assign(**unseen))


@pytest.mark.thorough
def test_a_task_is_played_only_if_it_numbers_labels_as_the_table_does():
    frame = pd.DataFrame(np.eye(4), columns=[*"wxyz"]).assign(push=["west", "east"] * 2, pay=1)
    guessed = rlnb.ReplayMemory.from_frame(frame, [*"wxyz"], "push", reward="pay")
    with pytest.raises(ValueError, match=r"categorical=\{'push'"):
        rlnb.CQL("CartPole-v1", data=guessed)
    with pytest.raises(ValueError, match=r"categorical=\{'push'"):
        rlnb.CQL(guessed).evaluate(env="CartPole-v1")
    order = {"push": ["west", "east"]}
    listed = rlnb.ReplayMemory.from_frame(frame, [*"wxyz"], "push", reward="pay", categorical=order)
    assert rlnb.CQL("CartPole-v1", data=listed, seed=0).evaluate(1).mean > 0


@pytest.mark.thorough
def test_an_agent_holds_all_of_many_wide_rows_also_after_loading(tmp_path):
    frame = pd.DataFrame({"x": [*np.ones((1100, 300))], "a": [0, 1] * 550, "r": 0})
    rlnb.CQL(rlnb.ReplayMemory.from_frame(frame, "x", "a", reward="r")).save(tmp_path / "a.rlnb")
    memory = rlnb.load(tmp_path / "a.rlnb").replay.memory
    assert len(memory) == memory.capacity == 1100

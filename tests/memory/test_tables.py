import datetime
import io
import json

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from rlnb import ReplayMemory
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.tables.columns import Columns


def table(**changes):
    """Three episodes, of three rows, one and two."""
    columns = {
        "who": [*"aaabcc"],
        "step": [1, 2, 10, 1, 1, 2],
        "x": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0],
        "offer": [10, 50, 20, 10, 20, 50],
        "pay": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
        "chance": [0.5, 0.25, 1.0, 0.5, 0.125, 0.5],
    }
    return pd.DataFrame(columns | changes).set_axis([*"uvwxyz"])


def read(frame, observation="x", action="offer", **changes):
    roles = {"reward": "pay", "episode": "who", "order": "step", "probability": "chance"}
    return ReplayMemory.from_frame(frame, observation, action, **roles | changes)


def steps(memory):
    """For each step: its observation, the next one, and how it ends."""
    batch = memory[:]
    ends = np.where(batch.terminated, "end", np.where(batch.truncated, "cut", ""))
    return [*zip(batch.observation[:, 0], batch.next_observation[:, 0], ends, strict=True)]


WHOLE = [(0, 1, ""), (1, 2, ""), (2, 2, "end"), (3, 3, "end"), (4, 5, ""), (5, 5, "end")]
SHUFFLE = [4, 2, 0, 5, 3, 1]


def test_shuffled_rows_become_episodes_and_the_frame_stays_as_it_was():
    frame = table().iloc[SHUFFLE]
    memory = read(frame)
    assert steps(memory) == WHOLE
    assert memory[:].action.tolist() == [0, 2, 1, 0, 1, 2]
    assert memory[:].reward.tolist() == table()["pay"].tolist()
    assert memory[:].extras["probability"].tolist() == table()["chance"].tolist()
    assert memory.columns.labels == [10, 20, 50]
    assert frame.equals(table().iloc[SHUFFLE])
    assert steps(read(frame.set_index(["who", "step"]))) == WHOLE


def test_with_no_episode_each_row_is_its_own():
    memory = read(table(), episode=None, order=None)
    assert steps(memory) == [(x, x, "end") for x in range(6)]
    assert len(read(table(), episode=None)) == 6  # decisions may be made at the same time


@pytest.mark.parametrize(
    "ends",
    [
        {"truncated": "last"},
        {"truncated": "all"},
        {"terminated": "real"},
        {"terminated": "real", "truncated": True},
        {"terminated": "done", "truncated": "last"},
        {"terminated": "done", "truncated": "last", "episode": None, "order": None},
    ],
)
def test_the_last_row_of_a_cut_off_episode_only_says_where_the_one_before_led(ends):
    frame = table(
        last=[0, 0, 1, 1, 0, 0],
        all=["yes", "Yes", "TRUE", "true", "no", "False"],
        real=[False] * 5 + [True],
        done=pd.array([False, False, True, True, False, True], "boolean"),
        offer=[10, 50, None, None, 20, 50],
        pay=[0.5, 1.5, None, None, 4.5, 5.5],
    )
    memory = read(frame, **ends)
    assert steps(memory) == [(0, 1, ""), (1, 2, "cut"), (4, 5, ""), (5, 5, "end")]
    assert memory[:].reward.tolist() == [0.5, 1.5, 4.5, 5.5]


def test_episodes_stay_apart_even_if_their_observations_join_up():
    memory = read(table(x=0.0), truncated=True)
    assert steps(memory) == [(0, 0, ""), (0, 0, "cut"), (0, 0, "cut")]


def test_with_next_observations_every_row_is_a_step():
    frame = table(after=[1, 2, 7, 8, 5, None], real=[0, 0, 0, 0, 0, 1])
    wanted = [(0, 1, ""), (1, 2, ""), (2, 7, "cut"), (3, 8, "cut"), (4, 5, ""), (5, 5, "end")]
    given = {"next_observation": "after", "terminated": "real"}
    assert steps(read(frame.iloc[SHUFFLE], **given)) == wanted
    assert steps(read(frame, **given, episode=None, order=None)) == wanted
    with pytest.raises(ValueError, match=r"'after'.*next row, and row 'v' has 9"):
        read(frame.assign(after=[1, 9, 7, 8, 5, 0]), **given)


CLOCKS_GO_BACK = "02:30+02:00", "02:10+01:00", "02:00Z"
DAYS = pd.to_datetime(["2024-12-31", "2025-01-02", "2025-02-01"] * 2)[[0, 1, 2, 0, 0, 1]]


@pytest.mark.parametrize(
    "order",
    [
        ["1", "2", "10", "1", "1", "2"],
        2**62 + np.array([1, 2, 3, 1, 1, 2]),
        DAYS,
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        DAYS.date,
        *(DAYS.strftime(x) for x in ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y"]),
        pd.Categorical(DAYS.strftime("%d.%m.%Y")),
        [f"2025-10-26T{CLOCKS_GO_BACK[i]}" for i in (0, 1, 2, 0, 0, 1)],
        pd.Categorical([*"zyxzzy"], [*"zyx"], ordered=True),
        [datetime.time(x) for x in (1, 2, 10, 1, 1, 2)],
    ],
)
def test_numbers_and_dates_of_any_form_give_the_order(order):
    assert steps(read(table(step=order).iloc[SHUFFLE])) == WHOLE


def with_third(name, value, others=None):
    values = [*(others or table()[name])]
    return {name: [*values[:2], value, *values[3:]]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(
            (with_third(name, None), f"'{name}' must have no missing values, and row 'w'")
            for name in table().columns
        ),
        (with_third("who", " "), "'who' must have no missing values, and row 'w'"),
        ({"x": pd.array([0, 1, None, 3, 4, 5], "Int64")}, "'x' must have no missing.*row 'w'"),
        (with_third("x", np.inf), "'x' must hold finite numbers, and row 'w' has inf"),
        (with_third("pay", 1e39), "'pay' must hold finite numbers, and row 'w'"),
        (with_third("offer", -np.inf), "'offer' must hold finite numbers, and row 'w'"),
        (with_third("step", 1), "'step' must not repeat.*row 'w' has 1. So has row 'u'"),
        (with_third("chance", 0), "'chance' must be above 0 and at most 1.*row 'w' has 0"),
        (with_third("chance", 25), "'chance' must be above 0 and at most 1.*row 'w' has 25"),
        (with_third("x", "?"), r"'x' must hold numbers, and row 'w' has '\?'.*categorical="),
        ({"x": ["1,5", "2,5"] * 3}, "'x' must hold numbers, and row 'u'.*decimal=','"),
        (with_third("who", "A"), "'who' must spell.*row 'w' has 'A'"),
        (with_third("x", "Red", ["red"] * 6), "'x' must spell.*row 'w' has 'Red'"),
        (with_third("x", "[1 2 3]", ["[1 2]"] * 6), r"'x' must hold arrays.*\(2,\), and row 'w'"),
        (with_third("x", [1, np.nan], [[1, 2]] * 6), "'x' must hold finite numbers, and row 'w'"),
        ({"x": ["[1 2 ... 8 9]"] * 6}, "'x' must hold arrays of numbers"),
        ({"x": DAYS}, "'x' holds dates"),
        ({"step": [f"0{d}/0{4 - d}/2025" for d in (1, 2, 3) * 2]}, "day cannot be taken.*row 'u'"),
        (with_third("step", "soon", [*DAYS.astype(str)]), "dates of one form, and row 'w'"),
        (with_third("step", "2026-01-01 10:00Z", [*DAYS.astype(str)]), "time zone.*row 'w'"),
    ],
)
def test_a_bad_cell_is_refused_with_its_row_and_column(changes, message):
    with pytest.raises(ValueError, match=message):
        read(table(**changes))


def test_a_table_that_cannot_be_read_as_asked_is_refused_with_the_cause():
    many = pd.DataFrame({"x": [f"id{i}" for i in range(99)], "offer": range(99), "pay": 1, "y": 0})
    alone = {"episode": None, "order": None, "probability": None}
    for frame, arguments, message in [
        (table(), {"reward": "Pay "}, "no column 'Pay '.*Did you mean 'pay'"),
        (pd.concat([table(), table()["x"]], axis=1), {}, "2 columns called 'x'"),
        (table(pay=[1, 1, None, 1, 1, 1]).set_axis([7] * 6), {}, r"row 7 \(at position 2\)"),
        (table()[:0], {}, "no rows"),
        (table(), {"observation": ["x", "pay"]}, "cannot be observed"),
        (table(), {"observation": ["x", "offer"]}, "named twice"),
        (table(), {"categorical": ["who"]}, "'who' is no column of the observation"),
        (table(), {"episode": None, "truncated": True}, "none is known to lead anywhere"),
        (table(cut=[1, 0, 0, 0, 0, 0]), {"truncated": "cut"}, "last row.*row 'u'"),
        (table(y=[*"abcabc"]), {"action": ["y", "chance"]}, "must be of one kind"),
        (many, alone, "99 different values in 99 rows"),
        (many, alone | {"observation": "y"}, "categorical=.*continuous="),
    ]:
        with pytest.raises(ValueError, match=message):
            read(frame, **arguments)


def test_each_kind_of_column_is_held_as_numbers_and_comes_back():
    frame = table(
        plan=pd.Categorical([*"hlhlhl"], [*"lmh"], ordered=True),
        town=[" york", "bath ", "york"] * 2,
        code=["01", "10", "01"] * 2,
        text=["1.5", " 2", "3e2"] * 2,
        member=[True, False] * 3,
        count=pd.array(range(6), "Int64"),
        clock=1.7e9 + np.arange(6),
        dose=1e-9 * np.arange(6),
        pair=[(i, -i) for i in range(6)],
        picture=[np.full((8, 8, 3), i, np.uint8) for i in range(6)],
    )
    names = [*frame.columns[6:]]
    memory = read(frame, names)
    seen, columns = memory[:].observation, memory.columns
    assert seen["categories"][:2].tolist() == [[1, 1, 0], [0, 0, 1]]
    standard = (1 - 2.5) / np.arange(6).std()
    assert seen["numbers"][1] == pytest.approx([2, 0, 1, standard, standard, 1, -1])
    assert seen["array_9"].dtype == np.uint8

    back = columns.from_observations(seen, frame.index)
    assert [*back.columns] == names
    assert back[["code", "member", "count"]].equals(frame[["code", "member", "count"]])
    assert back["plan"].equals(frame["plan"].cat.remove_unused_categories())
    assert np.abs(back["clock"] - frame["clock"]).max() < 1e-5
    assert Columns.from_data(json.loads(json.dumps(columns.to_data()))) == columns


@pytest.mark.parametrize(
    "cell", [np.array, list, tuple, lambda x: repr(np.float32(x)), lambda x: [*np.float32(x)]]
)
@pytest.mark.parametrize("values", [[1.0, -2e-5], [[1.0, 2.0], [3.0, 4.5]]])
def test_arrays_in_cells_survive_a_csv_file(cell, values):
    text = table(x=[cell(values)] * 6).to_csv()
    seen = read(pd.read_csv(io.StringIO(text)))[0].observation
    assert seen == pytest.approx(np.array(values))


@pytest.mark.parametrize(
    ("offer", "arguments", "space"),
    [
        ([10.0, 20.0, 50.0] * 2, {}, spaces.Discrete(3)),
        ([True, False] * 3, {}, spaces.Discrete(2)),
        (["call", "none"] * 3, {}, spaces.Discrete(2)),
        (["(0, 5]", "(5, 9]"] * 3, {}, spaces.Discrete(2)),
        (pd.Categorical(["call", "none"] * 3), {}, spaces.Discrete(2)),
        (pd.array([1, 2] * 3, "Int8"), {"categorical": {"offer": range(4)}}, spaces.Discrete(4)),
        ([10, 20, 50] * 2, {"continuous": "offer"}, spaces.Box(10, 50, (1,))),
        ([0.5, 1.5, 2.25] * 2, {}, spaces.Box(0.5, 2.25, (1,))),
        ([0.5, 1.5, 2.25] * 2, {"categorical": "offer"}, spaces.Discrete(3)),
    ],
)
def test_actions_are_labels_or_continuous_and_come_back_in_their_own_type(offer, arguments, space):
    frame = table(offer=offer)
    memory = read(frame, **arguments)
    assert memory.action_space == space
    pd.testing.assert_series_equal(
        memory.columns.from_actions(memory[:].action, frame.index), frame["offer"]
    )


def test_a_few_prices_that_repeat_are_labels():
    frame = pd.DataFrame({"x": 0, "price": [9.99, 14.99] * 10, "pay": 1})
    assert ReplayMemory.from_frame(frame, "x", "price", reward="pay").columns.labels == [
        9.99,
        14.99,
    ]


def test_several_action_columns():
    frame = table(way=["call", "mail", "call", "call", "call", "mail"], chance=2.0)
    columns = read(frame, action=["way", "offer"], probability=None).columns
    assert columns.labels == [("call", 10), ("call", 20), ("mail", 50)]
    assert columns.to_actions([("mail", 50), ("call", 10)]).tolist() == [2, 0]
    with pytest.raises(ValueError, match="known action"):
        columns.to_actions([("mail", 10)])

    memory = read(frame.assign(heat=frame["pay"]), action=["offer", "heat"])  # a density may be 2
    assert memory.action_space == spaces.Box(np.float32([10, 0.5]), np.float32([50, 5.5]))


def test_a_label_is_known_however_pandas_has_typed_it():
    numbers, texts = read(table()).columns, read(table(offer=["07", "10"] * 3)).columns
    assert numbers.to_actions(["20", 50.0, "10.0"]).tolist() == [1, 2, 0]
    assert texts.to_actions([10, 7.0]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="row 0 has '7'"):
        texts.to_actions(["7"])


def test_a_second_table_can_be_read_as_the_first_was():
    columns = read(table()).columns
    assert read(table()[-1:], None, None, columns=columns)[0].action == 2


def test_a_file_keeps_the_columns_and_the_probabilities(tmp_path):
    with read(table(), ["x", "who"], path=tmp_path / "log.h5") as memory:
        columns = memory.columns
    with ReplayMemory.open(tmp_path / "log.h5") as memory:
        assert memory.columns == columns
        assert memory[:].extras["probability"].tolist() == table()["chance"].tolist()


def test_episodes_can_be_chosen_and_are_known_by_their_digests():
    memory = read(table(), ["x", "who"])
    episodes = LoggedEpisodes.of(memory)
    assert episodes.number.tolist() == [0, 0, 0, 1, 2, 2]
    assert episodes.first.tolist() == [0, 3, 4]
    assert len(set(episodes.digests())) == 3

    some = memory.select_episodes([0, 2])
    assert some.columns == memory.columns
    assert some[:].extras["probability"].tolist() == [0.5, 0.25, 1.0, 0.125, 0.5]
    assert LoggedEpisodes.of(some).digests().tolist() == episodes.digests()[[0, 2]].tolist()
    alone = read(table()[4:], ["who", "x"])  # in which the labels have other numbers
    assert LoggedEpisodes.of(alone).digests()[0] == episodes.digests()[2]


def test_an_episode_whose_start_has_been_dropped_is_marked():
    memory = ReplayMemory(spaces.Discrete(9), spaces.Discrete(2), 4)
    for x in range(6):
        memory.add(x, 0, 0, x + 1, terminated=x == 2)
    assert LoggedEpisodes.of(memory).from_start.tolist() == [False, True]
    memory.add(6, 0, 0, 7)
    assert LoggedEpisodes.of(memory).from_start.tolist() == [True]


def test_wide_rows_that_are_each_an_episode_are_all_held_in_twice_their_size(tmp_path):
    rows = np.random.default_rng(0).random((1100, 300), np.float32)
    frame = pd.DataFrame({"x": [*rows], "a": 1, "r": 0})
    ReplayMemory.from_frame(frame, "x", "a", reward="r", path=tmp_path / "wide.h5").close()
    with ReplayMemory.open(tmp_path / "wide.h5") as memory:
        assert np.array_equal(memory[:].observation, rows)
        assert memory.nbytes < 2.1 * rows.nbytes

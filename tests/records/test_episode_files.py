"""Whatever rlnb writes, it reads; and runs that share a file are told apart, or refused."""

import os

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rlnb.records import checkpoint
from rlnb.records.episode_files import read_episodes
from rlnb.records.history import History

AWKWARD = [
    *("reward_1", "Reward", "reward ", " reward", "step_id", "length2", "r", "l", "t", "time"),
    *("run", "other", "=1+1", "'=1+1", "-x", "@a", "cost", "Cost", "a,b", 'a"b', "a;step;reward"),
    *("a\nb", "a\rb", '\n#{"t_start": 1}', "n_workers", "loss", "#{", "é"),
]
NAMES = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=6)
OWN = "step", "reward", "length", "worker"


@st.composite
def episode_tables(draw):
    n = draw(st.integers(1, 5))

    def column(values):
        return draw(st.lists(values, min_size=n, max_size=n))

    lengths = column(st.integers(1, 10**7))
    finite = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1.234, -100.125])
    table = {"step": np.cumsum(lengths), "reward": column(finite), "length": lengths}
    names = draw(st.lists(NAMES.filter(lambda x: x not in OWN), max_size=4, unique=True))
    return table | {name: column(finite | st.floats()) for name in names}


def history_of(table):
    history = History()
    history.tables["episodes"].extend(table)
    return history


@pytest.mark.thorough
@settings(max_examples=100)
@given(episode_tables())
@example(
    {"step": [5], "reward": [0.1], "length": [5]} | {x: [i / 7] for i, x in enumerate(AWKWARD)}
)
def test_every_number_of_a_history_is_read_back_exactly(tmp_path_factory, table):
    history_of(table).to_csv(folder := tmp_path_factory.mktemp("run"))
    for name in table:
        found = read_episodes(folder, name)
        for column in "step", "reward", name:
            np.testing.assert_array_equal(found[column], table[column], err_msg=repr(column))


def test_a_checkpoint_of_any_name_and_a_folder_with_the_users_own_files(tmp_path):
    history = history_of({"step": [5], "reward": [2], "length": [5]})
    data, arrays = history.export()
    checkpoint.write(
        tmp_path / "agent", {"history": data}, {"history/episodes": arrays["episodes"]}
    )
    history.to_csv(tmp_path)
    for text in "[1]", "no JSON", '{"format": "mine", "version": 7}':
        (tmp_path / "format.json").write_text(text)
        for path in tmp_path, tmp_path / "agent":
            assert read_episodes(path).values.tolist() == [[5, 2]]
    (tmp_path / "format.json").write_text('{"format": "rlnb history", "version": 7}')
    with pytest.raises(ValueError, match="newer rlnb"):
        read_episodes(tmp_path)


def test_a_file_that_was_held_open_is_not_taken_for_the_newest(tmp_path):
    for name in "episodes.csv", "episodes (new 1).csv":
        (tmp_path / name).write_text("step,reward\n1,1\n")
    os.utime(tmp_path / "episodes.csv", (0, 0))
    with pytest.raises(ValueError, match=r"new 1.* is newer"):
        read_episodes(tmp_path)


def test_a_tracked_number_may_be_missing_as_other_programs_write_that(tmp_path):
    (tmp_path / "episodes.csv").write_text("step;reward;cost\n1;0;NA\n2;0;#N/A\n3;0;1,5\n")
    np.testing.assert_array_equal(read_episodes(tmp_path, "cost").cost, [np.nan, np.nan, 1.5])


def test_only_counts_become_whole_numbers():
    history = History()
    history.record_evaluation(step=10, reward=1, std=0, length=9.5, episodes=2)
    history.tables["updates"].extend({"step": 10, "loss": 1, "length": 0.25})
    assert (history.evaluations.length[0], history.updates.length[0]) == (9.5, 0.25)


def read(tmp_path, header, rows):
    lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
    (tmp_path / "log.csv").write_text("\n".join([header, *lines]))
    return read_episodes(tmp_path / "log.csv").reward.tolist()


def paced(rewards, start, seed):
    """Rows of a monitor, whose episodes take about a millisecond for each step."""
    random = np.random.default_rng(seed)
    lengths = random.integers(10, 200, len(rewards))
    times = start + np.cumsum(lengths * random.normal(1e-3, 1e-4, len(rewards)))
    return [*zip(rewards, lengths.tolist(), times.round(6).tolist(), strict=True)]


@pytest.mark.parametrize("start", [0.37, 0.5, 1])
def test_a_second_run_that_pays_more_is_not_taken_for_sorted_rows(start, tmp_path):
    rows = [(10, 10, 1 + t) for t in range(20)] + [(500, 500, start + t) for t in range(10)]
    assert read(tmp_path, "r,l,t", rows) == [10] * 20 + [500] * 10
    rows = [(10 * n, 10, 10) for n in range(1, 21)] + [(50 * n, 500, 50) for n in range(1, 11)]
    assert read(tmp_path, "step,reward,length", rows) == [10] * 20 + [500] * 10


@pytest.mark.parametrize("seed", range(10))
def test_the_pace_of_the_clock_tells_appended_runs_from_sorted_rows(seed, tmp_path):
    appended = paced([10] * 20, 0.2, seed) + paced([500] * 10, 0.2, seed + 100)
    assert read(tmp_path, "r,l,t", appended) == [10] * 20 + [500] * 10
    wins = np.random.default_rng(seed).integers(2, size=30).tolist()
    by_reward = sorted(paced(wins, 0.2, seed), key=lambda row: row[0])
    assert read(tmp_path, "r,l,t", by_reward) == wins


def test_rows_sorted_by_a_column_of_the_users_are_one_run(tmp_path):
    rewards = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]
    rows = [(10 * (i + 1), x, 10, "ab"[i % 2]) for i, x in enumerate(rewards)]
    assert read(tmp_path, "step,reward,length,room", sorted(rows, key=lambda x: x[3])) == rewards


def test_what_cannot_be_told_is_refused_until_the_header_is_repeated(tmp_path):
    first = [(0, 1, t) for t in (1, 2, 7, 8, 15, 16)]
    second = [(1, 1, t) for t in (3, 10, 11, 19)]
    with pytest.raises(ValueError, match=r"Line 8 .* ambiguous.*repeat the header"):
        read(tmp_path, "r,l,t", first + second)
    assert read(tmp_path, "r,l,t", [*first, "r,l,t", *second]) == [0] * 6 + [1] * 4


def test_two_runs_that_sorting_has_mixed_are_refused(tmp_path):
    rewards = np.random.default_rng(0).permutation(30).tolist()
    rows = [(10 * (i % 15 + 1), x, 10) for i, x in enumerate(rewards)]
    with pytest.raises(ValueError, match="ambiguous"):
        read(tmp_path, "step,reward,length", sorted(rows, key=lambda row: row[1]))
    notes = ['#{"t_start": 1}', '#{"t_start": 90}']
    with pytest.raises(ValueError, match="ambiguous"):
        read(tmp_path, "r,l,t", [*sorted(paced(rewards, 0, 0)), *notes])

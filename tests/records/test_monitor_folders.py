"""A folder of monitors is one run only if it is one vector environment's."""

import pandas as pd
import pytest

from rlnb.records.episode_files import read_episodes
from rlnb.records.runs import condensed


def write(folder, starts):
    for name, start in starts.items():
        rows = "".join(f"{i},100,{i + 1}\n" for i in range(10))
        (folder / f"{name}monitor.csv").write_text(f'#{{"t_start": {start}}}\nr,l,t\n{rows}')


@pytest.mark.parametrize(
    ("starts", "why"),
    [
        ({"train.": 50, "eval.": 50}, "not numbered from 0"),
        ({"0.": 50, "": 50}, "not numbered from 0"),
        ({"seed0.": 50, "seed1.": 1050}, "not numbered from 0"),
        ({"1.": 50, "2.": 50}, "not numbered from 0"),
        ({"0.": 50, "1.": 1050}, "1.monitor.csv was begun after"),
        ({"0.": 50, "1.": 53}, "1.monitor.csv was begun after"),
        ({"0.": 1050, "1.": 1050, "2.": 50}, "0.monitor.csv was begun after"),
    ],
)
def test_monitors_of_different_runs_are_refused(starts, why, tmp_path):
    write(tmp_path, starts)
    with pytest.raises(ValueError, match=f"{why}.* a path for each run"):
        read_episodes(tmp_path)


def test_a_vector_environments_monitors_are_merged(tmp_path):
    write(tmp_path, {f"{i}.": 50 + i / 100 for i in range(11)})
    (tmp_path / "11.monitor.csv").write_text('#{"t_start": 50.2}\nr,l,t\n')  # no episode ended
    assert read_episodes(tmp_path).reward.tolist() == sorted([*range(10)] * 11)


@pytest.mark.parametrize("length", [0.0, 3, 7, 100])
def test_the_last_tenth_of_ten_equal_episodes_is_the_last(length):
    steps = [length * n for n in range(1, 11)]
    episodes = pd.DataFrame({"step": steps, "reward": [0] * 9 + [100]})
    assert condensed(episodes)["late_reward"] == (100 if length else 10)  # no steps: all count

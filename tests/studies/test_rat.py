import numpy as np
import pandas as pd
import pytest
from helpers import as_shown, assert_identical, train

import rlnb
from rlnb import rat

CSV = """\
subject,session,rule,side,hit
007,1,pro,left,0
007,1,pro,right,1
007,1,pro,left,1
007,1,anti,left,0
007,1,anti,right,1
007,1,anti,right,
007,1,pro,left,1
007,2,anti,left,1
007,2,anti,left,0
007,2,pro,right,0
Zoë,2,anti,left,1
Zoë,2,pro,left,
Zoë,2,pro,left,1
Zoë,2,anti,left,0.5
Zoë,2,anti,left,1
"""


def read(tmp_path, text, **options):
    path = tmp_path / "rats.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return rat.Trials(path, **options)


def test_costs_and_intervals_by_hand(tmp_path):
    trials = read(tmp_path, CSV)
    assert repr(trials) == "15 trials of 2 subject(s), 2 of them with no hit recorded"
    table = trials.by_subject()
    assert table.index.tolist() == ["007", "Zoë"]
    expected = [[100, 50, 50, 0, 50, 50], [100, np.nan, 100, 50, np.nan, 50]]
    np.testing.assert_array_equal(table, expected)
    summary = trials.summary()
    # 50 and 100 have a standard error of 25, and t is 12.706 for one degree of freedom.
    np.testing.assert_allclose(summary.loc["anti_block"], [75, -242.66, 392.66, 2], atol=0.01)
    np.testing.assert_array_equal(summary.loc["pro_cost"], [50, np.nan, np.nan, 1])
    around = trials.around_switch(2)["mean"]
    np.testing.assert_array_equal(around["anti"], [100, 100, 25, 100, np.nan])
    np.testing.assert_array_equal(around["pro"], [100, 50, 50, 100, np.nan])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ";").replace("0.5", "0,5"),
        lambda text: "Cohort 3, saved today\n\n" + text.replace(",", "\t"),
        lambda text: text.replace(",", " , ").replace("pro", "PRO").replace("left", "L"),
        lambda text: text.replace("subject,session", "Rat ID,Session_No").replace(
            "hit", '"Correct"'
        ),
        lambda text: (
            text.replace(",1\n", ",TRUE\n").replace(",0\n", ",no\n").replace(",\n", ",NA\n")
        ),
        lambda text: text.replace("\n", ",,\n") + ",,,,,,\n",
        lambda text: text.replace("Zoë,2,anti,left,1", CSV.split()[0] + "\nZoë,2,anti,left,1", 1),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_trials(change, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, change(CSV)).frame, read(tmp_path, CSV).frame)


def test_tables_other_encodings_and_other_orders(tmp_path):
    clean = read(tmp_path, CSV)
    table = pd.read_csv(tmp_path / "rats.csv", dtype={"subject": str})
    shuffled = table.assign(trial=range(15), weight=300).sample(frac=1, random_state=0)
    for same in rat.Trials(shuffled), read(tmp_path, CSV.encode("cp1252"), encoding="cp1252"):
        pd.testing.assert_frame_equal(same.by_subject().sort_index(), clean.by_subject())
    with pytest.raises(ValueError, match="not UTF-8 text"):
        read(tmp_path, CSV.encode("cp1252"))
    with pytest.raises(ValueError, match="Row 4: its session already has a trial"):
        rat.Trials(table.assign(trial=[0, 1, 2, 3, 3, *range(5, 15)]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("\n007,1,anti,left", "\n\n007,1,1,left"), "Line 6 of rats.csv: rule is '1'"),
        (CSV.replace("0.5", "50"), "Line 15 of rats.csv: hit is '50', and must be 1, 0"),
        (CSV.replace("0.5", "0,5"), "Line 15 of .* 6 cells, and the header 5"),
        (CSV.replace("007,2", ",2"), "Line 9 of rats.csv: subject is '', and must be filled in"),
        (CSV.replace("hit", "outcome"), "has 0 for hit"),
        (CSV.split("\n", 1)[1], "no header"),
        (CSV.split()[0], "no trials"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_labels_stay_text_and_one_rule_is_enough_to_draw(tmp_path):
    trials, lonely = read(tmp_path, CSV), read(tmp_path, CSV.replace("anti", "pro"))
    figure = rat.plot_costs({"$x^$": trials, "<b>": lonely}, "$y^$")
    assert figure._repr_png_()
    assert lonely.plot()._repr_png_()
    (costs,) = figure.axes
    assert costs.lines[1].get_ydata()[0] == 50
    assert as_shown(costs.xaxis.label, *costs.get_xticklabels()) == ["$y^$", "$x^$", "<b>"]
    assert np.isnan([points_of(bars)[1] for bars in costs.containers]).all()  # it never switches


def points_of(error_bars):
    return np.array(error_bars.lines[0].get_ydata(), float)


def test_the_plot_of_trials_shows_the_accuracy_around_a_switch_and_the_costs(tmp_path):
    around, costs = read(tmp_path, CSV).plot(2).axes
    drawn = {bars.get_label(): points_of(bars) for bars in around.containers}
    np.testing.assert_array_equal(drawn["to Anti"], [100, 100, 25, 100, np.nan])
    np.testing.assert_array_equal(drawn["to Pro"], [100, 50, 50, 100, np.nan])
    assert list(around.containers[0].lines[0].get_xdata()) == [-2, -1, 0, 1, 2]
    assert [points_of(bars)[0] for bars in costs.containers] == [50, 50]


@pytest.fixture(scope="module")
def study():
    return rat.train(12)


@pytest.mark.thorough
def test_networks_stop_at_the_criterion_and_pay_for_switches(study):
    assert len(study.reached) >= 11
    assert (rat.measure(study.reached).summary().loc[["pro_cost", "anti_cost"], "low"] > 0).all()
    agent = study.agents[3]
    assert_identical(agent, train(rlnb.Imitation("rlnb/ProAnti-v0", seed=3), agent.steps))
    earlier = train(rlnb.Imitation("rlnb/ProAnti-v0", seed=3), agent.steps - 50 * 150)
    lowest = [rat.measure(a).frame.groupby("rule").hit.mean().min() for a in (earlier, agent)]
    assert lowest[0] <= 0.85 < lowest[1]
    figure, means = study.plot(), study.progress.groupby("episodes").mean()
    assert figure._repr_png_()
    for panel, kind in zip(figure.axes, ["block", "cost"], strict=True):
        assert [line.get_label() for line in panel.lines] == ["Pro", "Anti"]
        for line in panel.lines:
            expected = means[f"{line.get_label().lower()}_{kind}"].reset_index()
            np.testing.assert_allclose(line.get_xydata(), expected, atol=1e-4)


@pytest.mark.thorough
def test_accuracy_is_the_chance_of_the_correct_side_out_of_left_and_right(study):
    agent, state = study.agents[0], None
    for i, trial in enumerate(rat.measure(agent, 6).frame.itertuples()):
        anti, right = int(trial.rule == "anti"), int(trial.side == "right")
        steps = np.zeros((5, 5))
        steps[0, 4], steps[1, anti], steps[3, 2 + right] = i == 0, 1, 1
        for x in steps:
            chances, (_, state) = agent.action_probabilities(x, state), agent.predict(x, state)
        assert trial.hit == pytest.approx(chances[anti ^ right] / chances[:2].sum(), abs=1e-5)


@pytest.mark.thorough
def test_what_is_done_in_the_interval_decides_the_cost(study):
    agent = study.agents[0]
    for how in {"scale": 0}, {"replace": "anti"}, {"replace": np.ones(20)}:
        hits = rat.measure(agent, **how).frame.groupby(["rule", "side"]).hit
        assert hits.std().max() < 1e-6  # nothing of the last trial is left
    as_after = {
        rule: rat.measure(study.reached, replace=rule).summary() for rule in ("pro", "anti")
    }
    assert as_after["pro"]["mean"]["pro_block"] > as_after["anti"]["mean"]["pro_block"]
    with pytest.raises(ValueError, match="or 20 numbers"):
        rat.measure(agent, replace=[0, 1])
    with pytest.raises(TypeError, match="needs a recurrent agent"):
        rat.measure(rlnb.Imitation("rlnb/ProAnti-v0", recurrent=()))


@pytest.mark.thorough
def test_activity_and_its_principal_components(study):
    activity = rat.activity(study.agents[0])
    assert activity.units.shape == (990, 5, 20)
    assert activity.switch.mean() == pytest.approx(1 / 30, abs=0.006)
    spread = np.cov(activity.components.reshape(-1, 20).T)
    eigenvalues = np.linalg.eigvalsh(np.cov(activity.units.reshape(-1, 20).T))[::-1]
    np.testing.assert_allclose(spread, np.diag(eigenvalues), atol=1e-4)
    np.testing.assert_allclose(activity.variance, eigenvalues / eigenvalues.sum(), atol=1e-5)
    figure = activity.plot()
    assert figure._repr_png_()
    for panel, rule in zip(figure.axes[:2], ["pro", "anti"], strict=True):
        assert panel.get_title("left").startswith(rule.title())
        means = activity.units[activity.rule == rule].mean(0)
        np.testing.assert_allclose(panel.images[0].get_array(), means.T)
    pro_left = (activity.rule == "pro") & (activity.side == "left") & ~activity.switch
    path = activity.components[pro_left].mean(0)
    for k, panel in enumerate(figure.axes[2:]):
        np.testing.assert_allclose(panel.lines[0].get_ydata(), path[:, k])


def test_a_name_in_another_case_is_the_same_subject_and_a_missing_one_is_refused(tmp_path):
    path, text = tmp_path / "t.csv", "subject,session,rule,side,hit\nZoé,a,p,l,1\n{},A,a,l,0\n"
    path.write_text(text.format("ZOE\u0301"), encoding="utf-8")
    assert rat.Trials(path).frame[["subject", "session"]].values.tolist() == [["Zoé", "a"]] * 2
    for missing in "n/a", "#REF!":
        path.write_text(text.format(missing), encoding="utf-8")
        with pytest.raises(ValueError, match=f"Line 3 of t.csv: subject is '{missing}'"):
            rat.Trials(path)

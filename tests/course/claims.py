"""What each lesson says of its results, speeds apart. Arguments are the lesson's variables."""

import inspect

import numpy as np

import rlnb


def check(lesson, variables):
    claims = globals()[lesson.split("_", 1)[1]]
    claims(*(variables[name] for name in inspect.signature(claims).parameters))


def late_reward(agents, episodes=30):
    return np.mean([agent.history.episodes.reward.tail(episodes).mean() for agent in agents])


def apart(contest, better, worse):
    """The first group's interval lies wholly above the second's."""
    assert contest.summary.low[better] > contest.summary.high[worse], contest


def last(crowd, column):
    return np.array([history.updates[column].iloc[-1] for history in crowd.histories])


def first_agent(agent, myopic, q, toward_the_lean):
    assert agent.evaluate(20, policy=toward_the_lean).mean < 100
    assert agent.evaluate(100).mean >= 475
    assert late_reward([agent], 10) >= 475
    assert myopic.evaluate().mean < 300
    assert myopic.history.updates.mean_q.iloc[-1] < 3
    assert q.argmax(1)[[0, 2]].tolist() == [0, 1]


def exploration(results, mine):
    late = {name: (runs[:, -1] - runs[:, 499]).mean() for name, runs in results.items()}
    assert late["greedy"] > late["ε = 0.1"] > max(late["optimistic"], late["UCB, c = 1"]), late
    assert mine.pulls.iloc[0] > 500


def values_and_bellman(returns, guesses, q, table):
    assert abs(returns.mean() - 11.82) < 0.2
    np.testing.assert_allclose([*guesses[-1], q[1, 1]], [11.82, 10, 10.6], atol=0.05)
    assert [x.split(", ")[1] for x in table.idxmax()] == ["work if low", *["rest if low"] * 2]


def dynamic_programming(world, rooms, best, other, values, solution):
    assert (len(world.find(".S")), len(rooms.find(".S"))) == (15, 103)
    assert round(best.sweeps[0][3], 2) == 0.79
    assert len(best.sweeps) > 24 > 6 > len(other.sweeps)
    np.testing.assert_allclose(values, rooms.value_iteration(0.95).values, atol=0.01)
    assert solution.policy[[16, 18]].tolist() == [1, 3]  # into the pit between them


def monte_carlo_and_td(curves, spread, figure):
    carlo, td = curves.values()
    assert carlo[9] < td[9]
    assert td[-1] < 0.7 * carlo[-1]
    np.testing.assert_allclose(spread, [[0, 0.25], [-0.5, 0], [0, 1 / 36]], atol=0.02)
    assert figure.table.min().idxmin() == "n = 4"
    assert figure.table.idxmin().is_monotonic_decreasing


def q_learning_and_sarsa(tables, contest, crowds):
    edge, careful = (table.argmax(1)[25:35] == 1 for table in tables.values())
    assert edge.all()
    assert not careful.all()
    apart(contest, "QLearning", "SARSA")
    apart(rlnb.compare(crowds, score="training"), "SARSA", "QLearning")


def features(lengths, contest, baird):
    assert np.mean(lengths[-50:]) < 180
    apart(contest, "SARSA, tiles=8", "SARSA, tiles=32")
    assert baird.table.iloc[-1].max() > 100


def dqn_from_scratch(plateaus, scores, random_score):
    assert 0.9 < plateaus[99] < 1.4, plateaus[99]
    assert plateaus[99] + 0.5 < plateaus[199] < plateaus[299] - 0.5
    assert np.mean(scores[-31:-1]) > 3 * random_score, scores[-31:]


def inside_dqn(runs):
    contest = rlnb.compare(runs, score="training")
    apart(contest, "DQN", "no replay")
    apart(contest, "8 steps", "DQN")
    apart(contest, "all four", "DQN")
    assert (
        last(runs["no target network"], "mean_q").mean() > 100 > last(runs["DQN"], "mean_q").max()
    )


def reinforce(formula, measured, scores, contest):
    np.testing.assert_allclose([formula, measured], [[0.375, -0.375]] * 2, atol=1e-4)
    assert scores.tail(20).mean() > 150
    apart(contest, "REINFORCE, baseline=True", "REINFORCE, baseline=False")


def actor_critic(mine, contest, curious):
    assert mine.evaluate().mean > 450
    apart(contest, "A2C, gae_lambda=0.9", "A2C, gae_lambda=0")
    assert curious.history.updates.entropy.iloc[-1] > 0.55
    assert curious.evaluate(30).mean > 1.5 * curious.evaluate(30, deterministic=False).mean


def ppo(mine, contest, groups):
    assert mine.evaluate().mean > 450
    apart(contest, "20 epochs", "1 epoch")
    apart(contest, "20 epochs", "20 epochs, no clip")
    moved = {
        k: np.mean([h.updates.approx_kl.mean() for h in x.histories]) for k, x in groups.items()
    }
    assert moved["20 epochs, no clip"] > 10 * moved["20 epochs"], moved


def continuous_control(ppo, mine, contest, overrated):
    assert ppo.evaluate(30).mean > -300
    assert mine.evaluate(30).mean > -300
    apart(contest, "TD3", "PPO")
    assert overrated["one critic"] > 0.4 > 0.1 > abs(overrated["the lower of two"])


def planning(tables, contest, lasted):
    assert (tables[0].max(1) > 0).sum() <= 2 < 20 < (tables[30].max(1) > 0).sum()
    apart(contest, "DynaQ, planning_steps=20", "DynaQ, planning_steps=0")
    assert lasted > 100


def deep_exploration(dithering, curious, contest, distilling):
    assert dithering.visits[-1].sum() == 0
    assert (curious.visits.sum(1).reshape(14, 14) > 0).sum() == 14 * 15 / 2
    apart(contest, "bonus", "ε = 0.1")
    apart(contest, "bonus", "ε = 1")
    assert min(curious.evaluate(1).mean, distilling.evaluate(1).mean) > 0.98


def offline_learning(data, copies, careful, contest):
    assert not data["expert"][:].terminated.any()
    assert copies["expert"].evaluate().mean > 475 > 100 > copies["coin"].evaluate().mean
    assert careful.evaluate().mean > 120
    apart(contest, "CQL, expert", "DQN, expert")
    apart(contest, "DQN, coin", "DQN, expert")


def language_models(score, writer, checked, direct, contest):
    assert 0.6 < score(writer) < 0.75 < 0.8 < min(score(checked), score(direct))
    apart(contest, "β = 1", "β = 0")
    held, free = (curve.values[-1] for curve in contest.bands("learned_reward").values())
    assert free > held


def tuning_by_hand(agent, board, crowd, shorter, advice, climb, swap):
    faster = board.agent
    assert shorter.gain_over(crowd).high < 0
    assert agent.history.updates.mean_q.max() < 5 < faster.history.updates.mean_q.iloc[-1]
    assert faster.evaluate().mean > 3 * agent.evaluate().mean
    assert late_reward([faster]) > 4 * late_reward([agent])
    assert advice.best == {"learning_rate": 1e-3}, advice
    assert advice.table.set_index("setting").gain["epsilon"] < advice.gain.value / 5, advice
    apart(climb, "curriculum", "real")
    apart(swap, "cleared", "kept")


def debugging_an_agent(MyDQN, agent, slip, advice, went_on, mended, drops, why, wild):
    assert rlnb.check(MyDQN).passed
    health = agent.history.health.set_index("step")
    assert health.dead_units[slip] < 0.5 < health.dead_units.iloc[-1]
    assert health.weight_size.iloc[-1] > 5 * health.weight_size[slip]
    assert "dead units" in rlnb.diagnose(agent).faults
    assert advice.best == {"learning_rate": 1e-3}, advice
    assert advice.action in ("rewind", "start again"), advice
    assert mended.evaluate().mean > 10 * went_on.evaluate().mean
    assert drops.gust.any(), drops
    assert (drops.gust | drops.terminated).all(), drops
    assert why.action == 1
    assert why.effects.iloc[:, 0].idxmax() == "angular_velocity", why
    assert not rlnb.diagnose(wild).healthy


def seeds_sweeps_and_tuning(by_seed, runs):
    assert 0 < (by_seed.loc[0.002] > by_seed.loc[0.001]).sum() < 10
    means = runs.results.groupby("learning_rate").reward.mean()
    assert means.idxmax() in (1e-3, 1e-2), means


def your_own_task(month, before, after, contest, played, profits, agent, exported):
    assert month.sold > 0.9 * 216
    assert month.wasted > month.sold / 2
    assert after.mean > before.mean + 100
    assert 0.8 * before.sold < after.sold < before.sold
    assert after.wasted < before.wasted / 2
    assert contest.difference("DQN", "rule").low > 20, contest
    by_stock = contest.episodes.groupby("stock")[["DQN", "rule"]].mean()
    assert (by_stock.rule < by_stock.DQN).all()
    assert played["DQN"].delivery.mean() < 20 < played["rule"].delivery.mean()
    assert all(profits[3.0][who] < profits[6.0][who] / 2 for who in ("agent", "rule")), profits
    assert exported[0] == agent.predict({"stock": [3], "day": 5})[0]


def your_own_algorithm(contest, agent):
    apart(contest, "Cautious, caution=0.1", "Cautious, caution=0")
    assert agent.evaluate(100).mean > 0.6


def hidden_state(scores, remembering):
    assert scores["no memory"] == -1, scores
    assert min(scores["a history"], scores["the belief"]) > 0.9, scores
    state, actions = None, []
    for heard in 0, 1, 2, 1, 1, 1:
        action, state = remembering.predict(heard, state)
        actions.append(action)
    assert actions[:4] == [0] * 4, actions
    assert 2 in actions, actions


def learning_from_pixels(live, player):
    assert live.reward.mean() < -18
    assert player.evaluate(2).mean > 0


def asynchrony_and_batching(lag, rows, contest, groups):
    entropy = {k: np.mean(last(x, "entropy")) for k, x in groups.items()}
    assert entropy["lag, with V-trace"] > 1.5 * entropy["lag"], entropy
    apart(contest, "no lag", "lag")
    iqm = contest.summary.iqm
    assert iqm["lag, with V-trace"] > (iqm["no lag"] + iqm["lag"]) / 2, contest
    apart(contest, "lag, with V-trace", "lag")
    assert 0 == lag[1] < lag[2] < lag[4] < lag[8], lag
    assert rows[1].prediction_batch < rows[4].prediction_batch < rows[12].prediction_batch


def visual_navigation(agent, fourth, trips):
    for label, seeds in trips.items():
        shorter = seeds.later_trip < 0.7 * seeds.first_trip
        assert shorter.tolist() == [label != "no memory"] * 5, label
    own, other = (agent.evaluate(200, env=env).means["success_rate"] for env in (None, fourth))
    assert own > 0.9 > 0.6 > other, (own, other)


def the_virtual_rat(scaled, lengths, shares, rewarded):
    def costs(trials):
        return trials.summary()["mean"][["pro_cost", "anti_cost"]].to_numpy()

    assert (costs(scaled[1]) > costs(scaled[0.5])).all()
    assert (costs(scaled[0.5]) > costs(scaled[0]) + 0.5).all()
    assert (costs(lengths[5]) < costs(lengths[30])).all()
    assert (costs(shares[0]).argmax(), costs(shares[1]).argmax()) == (1, 0)
    assert rewarded.evaluate(50, deterministic=False).means["accuracy"] > 0.9


def neural_networks(numpy_loss, tape_slopes, losses, fit_with):
    assert numpy_loss < 0.05, numpy_loss
    np.testing.assert_allclose(tape_slopes, [[-3, 0], [-1.5, 0], [-12, 0]])
    assert np.mean(losses[400:500]) < 0.05 < np.mean(losses[:10]), losses[::100]
    (_, *few), (_, *some), (_, *many) = map(fit_with, [2, 6, 40])
    assert min(few) > 0.1 > 0.05 > max(some), (few, some)
    assert many[0] < some[0]
    assert many[1] > 1.5 * some[1], (some, many)


def designing_a_reward(
    returns, choices, played, totals, at_start, nonsense, no_gamma, no_zero, crowds
):
    assert returns.idxmax(axis=1).tolist() == ["short way", "short way", "long way"]
    assert choices.idxmax(axis=1).tolist() == ["deliver", "deliver", "loop", "loop"]
    assert played.reward.median() > 2 * 32.6, played
    assert 45 < played.closer.median() < 60, played
    assert played.delivered.sum() <= 1, played
    np.testing.assert_allclose(list(totals.values()), 10, atol=1e-3)
    np.testing.assert_allclose(at_start["difference"], -nonsense[22], atol=1e-3)
    assert 27 in no_gamma  # the glass
    assert 32 not in no_zero  # the goal
    plain, gloomy, rough = (
        np.array([run.episodes.delivered.sum() for run in crowd.histories])
        for crowd in crowds.values()
    )
    assert rough.min() > plain.max(), (rough, plain)
    assert np.median(gloomy) < 0.5 * np.median(plain), (gloomy, plain)


def decisions_from_logs(
    curves, plain, weighted, estimates, report, no_answer, by_tau, verdict, true_value, learned
):
    final = {name: np.mean(runs, axis=0)[-1] for name, runs in curves.items()}
    assert min(final, key=final.get) == "Thompson", final
    assert max(final, key=final.get) == "Thompson, with no context", final
    assert plain["mean in the log"].rank().tolist() == (4 - plain["truth"].rank()).tolist()
    np.testing.assert_allclose(weighted["IPS"], weighted["truth"], atol=1.2)
    np.testing.assert_allclose(estimates.mean(), [6, 5.5, 7, 7], atol=0.3)
    assert estimates["doubly robust"].std() < 0.55 * estimates["IPS"].std()
    assert abs(report.value - 7) < 0.5 < report.difference.low
    assert no_answer.refusal
    start, earned = by_tau.to_numpy().T
    assert (np.diff(start) > 0).all()
    np.testing.assert_allclose(start[[0, -1]], [16.25, 22.2], atol=1)
    assert min(*earned, true_value(learned)) > 21
    assert abs(verdict.value - true_value(learned)) < 2 < verdict.difference.low
    assert verdict.table.effective_episodes["doubly robust"] < 150


def learned_models_and_goals(missed, drift, doubt, error, seen, swings, score, successes, contest):
    assert missed < 1
    assert drift[40] > 12 * drift[1], drift
    assert np.corrcoef(np.log(doubt), np.log(error))[0, 1] > 0.5
    assert np.median(doubt[~seen]) > 3 * np.median(doubt[seen])
    looking, blind = (np.array(tilts)[:, -20:].mean(axis=1) for tilts in swings.values())
    assert np.median(looking) < 20 < 40 < np.median(blind), (looking, blind)
    assert score.mean > -400, score
    assert successes["the real goal"] < 20 < 2000 == successes["the goal in hindsight"]
    without, relabelled = contest.summary.iqm
    assert relabelled > 0.9 > 0.1 > without, contest
    apart(contest, "DQN, hindsight=4", "DQN, hindsight=0")


def games(solve, best_moves, after, tests, blunder_curve, contest):
    empty = (0,) * 9
    assert (solve(empty), len(best_moves(empty)), best_moves(after(empty, 0))) == (0, 9, [4])
    lost = tests[["losses", "losses_against_search"]]
    assert (lost.tail(3).mean() < 0.6 * lost.head(3).mean()).all()
    assert blunder_curve.iloc[0] > 0.3 > 0.06 > blunder_curve.iloc[-1]
    table = contest.table
    assert table.score["both"] > table.score["perfect"] - 0.04, contest
    assert table.low["both"] > table.high["search"] > table.low["search"] > table.high["random"]
    assert table.losses["perfect"] > 0

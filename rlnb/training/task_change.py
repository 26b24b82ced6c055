"""`set_env`: the same agent goes on in another task."""

from rlnb.adapters.info_keys import require_terms
from rlnb.adapters.task import Task
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.frameworks import tf
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.records.families import FAMILY
from rlnb.training import validation
from rlnb.training.loop_choice import check_task, make_loop
from rlnb.training.owner import EnvSource
from rlnb.training.run import Run


def set_env(run: Run, env: EnvSource, eval_env: EnvSource | None) -> None:
    """Give the agent another task. If that cannot be done, it keeps the one it has.

    A task that was held out for evaluation stays, unless `eval_env` takes its place.
    """
    with run.lock, deferred_interrupt():
        if run.learning or run.closed:
            raise RuntimeError(
                "set_env needs an agent that is open and not learning at the moment."
            )
        old_task, old_eval_task, old_loop = run.task, run.eval_task, run.loop
        task = old_task.sibling(env, run.settings.max_episode_steps)
        validation.examine(task, seeded=False, scaled=True)
        _check_alike(task, old_task, run.settings.n_envs)
        own_values = run.task_settings.own(FAMILY + x for x in run.settings.members(FAMILY))
        try:
            _move(run, task, eval_env)
        except BaseException:
            run.use_task(old_task)
            run.eval_task = old_eval_task
            run.loop = old_loop
            raise
        old_loop.close()
        run.learner.programs = {}
        run.best = None
        _drop_parameters(run, own_values)
        run.restart_episodes()
        run.history.record_change(run.steps, "env", old_task.recipe, task.recipe)


def _drop_parameters(run: Run, own_values: dict[str, object]) -> None:
    """The `env__` settings were for the old task. The new one comes with values of its own."""
    if not own_values:
        return
    for name, own in own_values.items():
        if own != getattr(run.settings, name):
            run.history.record_change(run.steps, name, getattr(run.settings, name), own)
    run.adopt(run.settings.without_members(FAMILY), noted=False)


def _check_alike(task: Task, old: Task, n_envs: int) -> None:
    """Refuse a task whose rollouts would not fit the agent's replay or its programs."""
    if (task.has_mask, task.has_gaps) != (old.has_mask, old.has_gaps):
        raise ValueError(f"{task.name} must give action masks, and reset, as {old.name} does.")
    if task.is_game != old.is_game:
        raise ValueError(f"Of {task.name} and {old.name}, only one is a game for two players.")
    if task.is_vector and task.n_envs != n_envs:
        raise ValueError(f"The agent runs {n_envs} environments, not {task.n_envs}.")


def _move(run: Run, task: Task, eval_env: EnvSource | None) -> None:
    """Put the task in the run, with a new loop. It may raise half way."""
    old, cls = run.task, type(run.agent)
    run.use_task(task)
    if eval_env is not None:
        run.eval_task = task.sibling(eval_env)
        require_terms(run.eval_task, run.settings.reward_terms)
    check_task(cls, task)
    require_terms(task, run.settings.reward_terms)
    task.wanted = run.wanted_info()
    if fingerprint(task.wanted) != fingerprint(old.wanted):
        raise ValueError(f"{task.name} must give the same info as {old.name} does.")
    with task.training.in_use(), tf.device(run.device):
        run.use_loop(make_loop(cls, run.learner))

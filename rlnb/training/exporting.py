"""`export`: the greedy policy as one function of raw observations, in a file of its own."""

import contextlib
import copy
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optree

from rlnb.adapters.contract import MASK, mask_in
from rlnb.backend.compiler.keras_graph import as_keras_model
from rlnb.backend.extras import missing_extra
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import map_space, stack, to_agent_mask, to_env_action, zeros
from rlnb.maths.random import Random
from rlnb.models.copying import layers_in
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.records.files import atomic_write
from rlnb.training.exported_columns import keras_with_columns, onnx_with_columns
from rlnb.training.run import Run
from rlnb.training.wrapper_scaling import learned_scaling

_OPSET = 17
_TRIED = 16  # observations, on which the translation is checked


def export(run: Run, path: str | os.PathLike[str]) -> None:
    writers = {".onnx": _as_onnx, ".keras": _as_keras}
    if (write := writers.get(Path(path).suffix.lower())) is None:
        raise ValueError(
            f"Name the file *.onnx or *.keras, not {path}. To keep the whole agent, use save()."
        )
    if run.agent.acts_by_search:
        raise ValueError(
            f"{run.name} has no policy to export: it searches for each action, in loops that such "
            "a file cannot hold. Keep the agent whole with save(), or teach a network its "
            "actions with BehaviorCloning, and export that."
        )
    with run.lock, _unrolled(run), tf.device(run.device):
        policy = _Policy(run)
        model = as_keras_model(policy, policy.example(1))
        inputs = policy.example(_TRIED)
        wanted = policy(optree.tree_map(tf.constant, inputs))["action"].numpy()
    contents, found = write(model, {x.name: inputs[x.name] for x in model.inputs})
    # Most must agree. Rounding may break a near tie the other way.
    if found.shape != wanted.shape or np.isclose(found, wanted, 1e-3, 1e-3).mean() < 0.8:
        raise ValueError(
            "This policy cannot be exported: its translation picks other actions. That happens if "
            "act() or the model mixes the rows of a batch."
        )
    if (columns := run.context.columns) is not None:
        if write is _as_onnx:
            contents = onnx_with_columns(contents, columns)
        else:
            with _saved(keras_with_columns(model, columns)) as saved:
                contents = saved.read_bytes()
    with atomic_write(path) as file:
        file.write(contents)


class _Policy:
    """What `predict` computes, from tensors by name to tensors by name.

    Under Gymnasium's `NormalizeObservation`, it takes observations as they enter that wrapper.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._space = run, run.task.observation_space
        self._scaling = learned_scaling(run.task)
        self._observation = _names("observation", zeros(self._space))
        self._state = _names("state", run.learner.playing_state(1))
        self._mask = MASK if run.task.has_mask else None
        if self._mask and run.settings.mask_source == "any":
            self._mask = mask_in(self._observation, {}) or MASK

    def example(self, n: int) -> dict[str, np.ndarray]:
        """Random inputs, at the start of `n` episodes."""
        space = copy.deepcopy(self._space)
        space.seed(0)
        observation = stack(space, [space.sample() for _ in range(n)])
        observation = map_space(lambda _, x: x.clip(-1e6, 1e6).astype(x.dtype), space, observation)
        if (scaling := self._scaling) is not None:
            observation = np.float32(scaling.mean + scaling.std * observation)
        inputs = _by_name(self._observation, observation)
        inputs |= {"episode_start": np.ones(n, bool), "reward": np.zeros(n, np.float32)}
        if self._mask == MASK:
            inputs[MASK] = np.ones((n, self._run.task.actions.mask_size), bool)
        return inputs | optree.tree_map(
            np.asarray, _by_name(self._state, self._run.learner.playing_state(n))
        )

    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        learner, actions, start = self._run.learner, self._run.task.actions, inputs["episode_start"]
        observation, state = optree.tree_map(inputs.get, (self._observation, self._state))
        if (scaling := self._scaling) is not None:
            observation = (observation - np.float32(scaling.mean)) / np.float32(scaling.std)
        state = where_rows(start, learner.playing_state(start.shape[0]), state)
        mask = to_agent_mask(actions, inputs[self._mask]) if self._mask else None
        with learner.live():
            percept = Percept(observation, start, inputs["reward"], mask)
            action, state = learner.act(percept, state, Random(0), explore=False)
        carried = {f"next_{name}": x for name, x in _by_name(self._state, state).items()}
        return {"action": to_env_action(actions, action)} | carried


def _names(prefix: str, nest: Nest) -> Nest:
    """In the same structure: "observation", or "observation_speed" for that part of a Dict."""
    paths, _, structure = optree.tree_flatten_with_path(nest)
    names = [re.sub(r"\W", "_", "_".join(map(str, (prefix, *x))), flags=re.ASCII) for x in paths]
    if len(set(names)) < len(names):
        raise ValueError(f"The inputs {names} need names that differ in their ASCII letters.")
    return structure.unflatten(names)


def _by_name(names: Nest, values: Nest) -> dict[str, Any]:
    return dict(zip(optree.tree_leaves(names), optree.tree_leaves(values), strict=True))


@contextlib.contextmanager
def _unrolled(run: Run) -> Iterator[None]:
    """Keras's recurrent layers, in a user's model, are traced as steps and not as a loop."""
    layers = (x for network in parts_in(run.agent, Network) for x in layers_in(network.model))
    with contextlib.ExitStack() as afterwards:
        for layer in (x for x in layers if isinstance(x, keras.layers.RNN)):
            afterwards.callback(setattr, layer, "unroll", layer.unroll)
            layer.unroll = True
        yield


def _outputs(model: keras.Model, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    outputs = model(optree.tree_map(lambda x: inputs[x.name], model.input))
    return outputs if isinstance(outputs, dict) else {"action": outputs}


@contextlib.contextmanager
def _saved(model: keras.Model) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, "policy.keras"))
        yield file


def _as_keras(model: keras.Model, inputs: dict[str, np.ndarray]) -> tuple[bytes, np.ndarray]:
    """The file, and the actions that it gives for these inputs."""
    with _saved(model) as file:
        return file.read_bytes(), _outputs(keras.saving.load_model(file), inputs)["action"].numpy()


def _as_onnx(model: keras.Model, inputs: dict[str, np.ndarray]) -> tuple[bytes, np.ndarray]:
    try:
        import onnxruntime
        import tf2onnx
    except ImportError:
        raise missing_extra("An .onnx file", "onnx") from None

    @tf.function(autograph=False)
    def policy(*tensors: Tensor) -> dict[str, Tensor]:
        return _outputs(model, dict(zip(inputs, tensors, strict=True)))

    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in inputs.items()]
    proto, _ = tf2onnx.convert.from_function(policy, specs, _OPSET)
    for value in *proto.graph.input, *proto.graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    try:
        session = onnxruntime.InferenceSession(contents := proto.SerializeToString())
    except Exception as error:  # tf2onnx passes on an operation that it does not know
        raise ValueError(f"ONNX cannot express this policy ({error}). Try .keras.") from None
    return contents, session.run(["action"], inputs)[0]

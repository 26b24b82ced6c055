"""Compiles a tensor function once, for every agent of the same class and shapes.

The variables are arguments of the compiled function, not part of it, so a new seed or a fork
runs the same machine code on its own state. Between processes, `traces.py` keeps the graph and
`machine_code.py` what XLA made of it.
"""

import functools
import re
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import optree

from rlnb.compiler import internals, machine_code, traces
from rlnb.compiler.canonical import canonical_library
from rlnb.compiler.numpy_graph import NumpyFunction, NumpyGraph, Portable
from rlnb.compiler.packing import Packing
from rlnb.compiler.visiting import visiting
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.code import is_library
from rlnb.runtime.devices import has_xla
from rlnb.runtime.host import original_error
from rlnb.runtime.state import map_variables, variables_of

compiling_for_cpu = ContextVar("compiling_for_cpu", default=False)  # for the code being traced
_MAX_PROGRAMS = 128
_compiled: OrderedDict[Hashable, Any] = OrderedDict()  # the least recently used first

# XLA cannot be interrupted, so it works on a thread of its own while the caller waits. Only
# that thread touches `_compiled`.
_compiler = ThreadPoolExecutor(max_workers=1, thread_name_prefix="rlnb-compiler")


class _Traced(NamedTuple):
    library: bytes
    paths: list[str]  # of the variables that it takes
    outputs: Packing
    concrete: Any  # None if the library is all that it needs


class _Compiled:
    """A traced function, called without `tf.function`'s argument matching (0.3 ms a call)."""

    def __init__(self, traced: _Traced, inputs: Packing) -> None:
        self.traced, self._inputs = traced, inputs
        self._direct = internals.DirectCall(traced.library) if internals.AVAILABLE else None

    def on(self, variables: dict[str, tf.Variable], device: str) -> Callable[[list[Any]], Nest]:
        """A function of the arguments' leaves."""
        (_, paths, outputs, concrete), pack, direct = self.traced, self._inputs.pack, self._direct
        used = [variables[path] for path in paths]
        if direct is None:
            return lambda leaves: outputs.unpack([x.numpy() for x in concrete(pack(leaves), used)])
        tensors = [v.handle for v in used] + (concrete.captured_inputs if concrete else [])
        call = visiting(direct, tensors, device)
        return lambda leaves: outputs.unpack(call(pack(leaves)))


class Program:
    """Runs `function(*parts, *arguments)` under XLA, taking and returning NumPy arrays.

    `parts` are the objects whose variables the function may use. `key()` must differ whenever
    tracing would give another program. Arguments are nests of NumPy values and `None`. Without
    `xla` it is a plain TensorFlow graph, which is slower but may call back into Python.
    """

    def __init__(
        self,
        function: Callable[..., Nest],
        *parts: object,
        key: Callable[[], Hashable],
        device: str,
        eager: bool = False,
        xla: bool = True,
    ) -> None:
        self._function = function
        self._parts = parts
        self._key = key
        self._device = device
        self._eager, self._xla = eager, xla and has_xla(device)
        self.variables = variables_of(parts)
        self._ready: dict[Hashable, tuple[_Compiled, Callable[[list[Any]], Nest]]] = {}

    def prepare(self, *arguments: Nest) -> None:
        """Compile for arguments of these shapes. That takes a run: pick ones that do nothing."""
        _, shapes = _flatten(arguments)
        if self._eager or shapes in self._ready:
            return
        compiled = self._shared(shapes, lambda key: self._compile(arguments, key))
        self._ready[shapes] = compiled, compiled.on(self.variables, self._device)

    def __call__(self, *arguments: Nest) -> Nest:
        """Run. Call `prepare` first if the function changes any variable."""
        with tf.device(self._device):
            if self._eager:
                results = self._function(*self._parts, *optree.tree_map(tf.constant, arguments))
                return optree.tree_map(lambda x: x.numpy(), results)
            leaves, shapes = _flatten(arguments)
            if shapes not in self._ready:
                self.prepare(*arguments)
            try:
                return self._ready[shapes][1](leaves)
            except tf.errors.OpError as error:
                raise original_error(error) from None

    def in_numpy(self, *arguments: Nest, ahead: bool = False) -> NumpyFunction | None:
        """The same function for arguments of these shapes, if NumPy can run it."""

        def trace() -> tuple[Portable | None, bool]:
            return Portable.of(self._trace(self._run, arguments, list(self.variables))), True

        def translate(key: Callable[[], Hashable]) -> NumpyGraph | None:
            portable = traces.kept(key, self._device, trace)
            return portable and NumpyGraph.of(portable, arguments, list(self.variables), ahead)

        if self._eager:
            return None
        graph = self._shared(("numpy", ahead, _flatten(arguments)[1]), translate)
        return graph and NumpyFunction(graph)

    def _full_key(self, name: Hashable) -> Hashable:
        specs = tuple((path, v.dtype, tuple(v.shape)) for path, v in self.variables.items())
        return self._function, self._key(), self._device, self._xla, specs, name

    def _shared(self, name: Hashable, build: Callable[[Callable[[], Hashable]], Any]) -> Any:
        """What `build(key)` makes, made only once for all programs with this function and key."""

        full_key = functools.partial(self._full_key, name)

        def look_up_or_build() -> Any:
            key = full_key()
            if key not in _compiled:
                with tf.device(self._device):
                    built = build(full_key)
                    # Traced code may change a global itself, say to count its calls. But if cells
                    # could run meanwhile, one of them may have, and the graph would be stale.
                    if full_key() != key and not cells_are_waiting:
                        built = build(full_key)
                _compiled[key := full_key()] = built
                if len(_compiled) > _MAX_PROGRAMS:
                    _compiled.popitem(last=False)
            _compiled.move_to_end(key)
            return _compiled[key]

        cells_are_waiting = threading.current_thread() is threading.main_thread()
        future = _compiler.submit(look_up_or_build)
        try:
            while not future.done():
                wait([future], timeout=0.1)  # a wait without end is deaf to Ctrl-C on Windows
        finally:
            cells_are_waiting = False
        return future.result()

    def _compile(self, arguments: Nest, key: Callable[[], Hashable]) -> _Compiled:
        traced = traces.kept(key, self._device, lambda: self._trace_packed(arguments))
        compiled = _Compiled(traced, Packing(arguments))
        used = [self.variables[path] for path in traced.paths]
        try:
            with machine_code.kept(traced.library, used, self._device):
                compiled.on(self.variables, self._device)(optree.tree_leaves(arguments))
        except tf.errors.InvalidArgumentError as error:
            error.add_note(
                f"Make your variable with tf.device({self._device!r}), where this code runs."
                if "located in device" in str(error)
                else "XLA cannot compile this code. To run it as it is, use eager=True."
            )
            raise
        return compiled

    def _trace_packed(self, arguments: Nest) -> tuple[_Traced, bool]:
        """Also returns whether the graph stands alone, and so could serve another process."""
        inputs, outputs = Packing(arguments), []

        def run_packed(packed: list[Tensor], variables: dict[str, tf.Variable]) -> list[Tensor]:
            results = self._run(inputs.unpack(packed), variables)
            outputs.append(Packing(results))
            return outputs[-1].pack(optree.tree_leaves(results))

        packed, paths = inputs.pack(optree.tree_leaves(arguments)), list(self.variables)
        concrete = self._trace(run_packed, packed, paths)
        # Each variable passed costs about 5 µs a call, and acting uses only a few of them.
        placeholders = concrete.inputs[len(packed) :]
        used = [path for path, x in zip(paths, placeholders, strict=False) if x.consumers()]
        if len(used) < 0.75 * len(paths):
            concrete, paths = self._trace(run_packed, packed, used), used

        alone = self._xla and internals.AVAILABLE and not concrete.captured_inputs
        library = canonical_library(concrete)
        return _Traced(library, paths, outputs[-1], None if alone else concrete), alone

    def _run(self, arguments: Nest, variables: dict[str, tf.Variable]) -> Nest:
        """Call the function on copies of the parts that hold these variables instead."""
        passed = {id(self.variables[path]): v for path, v in variables.items()}
        parts = map_variables(self._parts, lambda v: passed.get(id(v)))
        return self._function(*parts, *arguments)

    def _trace(self, run: Callable[..., Nest], arguments: Nest, paths: list[str]) -> Any:
        """A graph whose inputs are the arguments' leaves, then the variables at `paths`."""
        leaves, structure = optree.tree_flatten(arguments)

        def flat(inputs: list[Tensor], variables: list[tf.Variable]) -> Nest:
            return run(structure.unflatten(inputs), dict(zip(paths, variables, strict=True)))

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in leaves]
        # Specs, not the variables: the graph would hold on to those, and so to a whole replay.
        variable_specs = [tf.type_spec_from_value(self.variables[path]) for path in paths]
        function = tf.function(flat, jit_compile=self._xla, autograph=False)
        token = compiling_for_cpu.set(self._xla and self._device.startswith("CPU"))
        try:
            return function.get_concrete_function(specs, variable_specs)
        except Exception as error:
            _point_at_user_code(error)
            raise
        finally:
            compiling_for_cpu.reset(token)


def computed_once(*values: Nest) -> Nest:
    """The same values. XLA's CPU compiler would otherwise redo them wherever they are broadcast."""
    if not compiling_for_cpu.get():
        return values
    return tf.nest.pack_sequence_as(values, internals.barrier(*tf.nest.flatten(values)))


def pad_rows(nest: Nest, size: int) -> Nest:
    """Add rows of zeros to each array, up to `size` rows."""

    def pad(x: np.ndarray) -> np.ndarray:
        if len(x) == size:
            return x
        return np.concatenate([x, np.zeros((size - len(x), *x.shape[1:]), x.dtype)])

    return optree.tree_map(pad, nest)


def _flatten(arguments: Nest) -> tuple[list[Any], Hashable]:
    leaves, structure = optree.tree_flatten(arguments)
    return leaves, (structure, *[(x.shape, x.dtype) for x in leaves])


def _point_at_user_code(error: Exception) -> None:
    frames = [
        traceback.FrameSummary(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__", ""))
    ]
    if frames:
        error.add_note(
            f"This came up while compiling {frames[-1].name}(), at line {frames[-1].lineno}: "
            f"{frames[-1].line}"
        )
    if frames and re.search("symbolic|numpy", str(error), re.IGNORECASE):
        error.add_note(
            "Compiled code sees tensors without values, so it cannot use NumPy or a Python `if` "
            "on them. To run it as plain Python, use eager=True."
        )

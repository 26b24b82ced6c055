"""Compiles a tensor function once, for every agent of the same class and shapes.

The variables are arguments of the compiled function, not part of it, so a new seed or a fork
runs the same machine code on its own state. `reuse.py` decides when a graph may be used again, and
`machine_code.py` keeps what XLA made of it.
"""

import contextlib
import functools
import re
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import optree

from rlnb.backend.code import is_library
from rlnb.backend.compiler import internals, machine_code, reuse
from rlnb.backend.compiler.canonical import canonical_library
from rlnb.backend.compiler.device_transfer import visiting
from rlnb.backend.compiler.fingerprint import Fingerprint, fingerprint
from rlnb.backend.compiler.numpy_graph import NumpyFunction, NumpyGraph, Portable
from rlnb.backend.compiler.packing import Packing
from rlnb.backend.compiler.pruning import pruned
from rlnb.backend.compiler.reuse import Lease, Trace
from rlnb.backend.devices import has_xla
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.host import original_error
from rlnb.backend.state import OWNERS, find, map_variables, owned_variables, variables_of
from rlnb.backend.tracing import is_tracing

compiling_for_cpu = ContextVar("compiling_for_cpu", default=False)  # for the code being traced

# XLA cannot be interrupted, so it works on a thread of its own while the caller waits. Only
# that thread touches the programs that are kept.
_compiler = ThreadPoolExecutor(max_workers=1, thread_name_prefix="rlnb-compiler")

Launch = Callable[[list[Any]], list[Tensor]]  # the arguments' leaves → the packed results


class _Traced(NamedTuple):
    library: bytes
    paths: list[str]  # of the variables that it takes
    outputs: Packing
    concrete: Any  # None if the library is all that it needs


class _Compiled:
    """A traced function, called without `tf.function`'s argument matching (0.3 ms a call)."""

    def __init__(self, traced: _Traced, inputs: Packing) -> None:
        self.traced = traced
        self._inputs = inputs
        self._direct = internals.DirectCall(traced.library) if internals.AVAILABLE else None

    def on(self, variables: dict[str, tf.Variable], device: str) -> Launch:
        """The function that runs it on these variables."""
        _, paths, _, concrete = self.traced
        pack = self._inputs.pack
        direct = self._direct
        used = [variables[path] for path in paths]

        def by_the_public_way(leaves: list[Any]) -> list[Tensor]:
            with tf.device(device):
                return concrete(pack(leaves), used)

        if direct is None:
            return by_the_public_way
        tensors = [v.handle for v in used] + (concrete.captured_inputs if concrete else [])
        call = visiting(direct, tensors, device)
        return lambda leaves: call(pack(leaves))

    def results(self, packed: list[Tensor]) -> Nest:
        return self.traced.outputs.unpack(internals.as_arrays(packed))


class Program:
    """Runs `function(*parts, *arguments)` under XLA, taking and returning NumPy arrays.

    `parts` are the objects whose variables the function may use. `key()` gives all else that it
    reads of them, as values or fingerprints. Arguments are nests of NumPy values and `None`.
    Without `xla` it is a plain TensorFlow graph, which is slower but may call back into Python.
    If the program is provisional, it is traced again whenever the `lease` has expired.
    """

    def __init__(
        self,
        function: Callable[..., Nest],
        *parts: object,
        key: Callable[[], object],
        device: str,
        eager: bool = False,
        xla: bool = True,
        lease: Lease | None = None,
    ) -> None:
        self._function = function
        self._parts = parts
        self._key = key
        self._device = device
        self._eager = eager
        self._xla = xla and has_xla(device)
        self.variables = variables_of(parts)
        self.lease = lease or Lease()
        self.provisional = False  # whether it reads something that its fingerprint may not cover
        self._term = self.lease.term
        self._ready: dict[Hashable, tuple[_Compiled, Launch]] = {}
        self._harmless: dict[Hashable, Nest] = {}  # by shapes: arguments to compile with again

    def __getstate__(self) -> dict[str, object]:
        """A copy has variables of its own, and must not launch on ours."""
        return vars(self) | {"_ready": {}}

    def prepare(self, *arguments: Nest) -> None:
        """Compile for arguments of these shapes. That takes a run: pick ones that do nothing."""
        if not self._eager:
            self._runner(arguments, _flatten(arguments)[1])

    def renew(self) -> None:
        """If the lease has expired, trace now, and not in the middle of the next call."""
        for arguments in list(self._harmless.values()):
            self.prepare(*arguments)

    def __call__(self, *arguments: Nest) -> Nest:
        """Run. Call `prepare` first if the function changes any variable."""
        if self._eager:
            return self.run_eagerly(arguments)
        leaves, shapes = _flatten(arguments)
        compiled, launch = self._runner(arguments, shapes)
        try:
            return compiled.results(launch(leaves))
        except tf.errors.OpError as error:
            raise original_error(error) from None

    def start(self, *arguments: Nest) -> Callable[[], Nest]:
        """Run in the background. Returns a function that waits for the results, and gives them."""
        if self._eager or not self._xla:  # it may need Python, so nothing else can meanwhile
            results = self(*arguments)
            return lambda: results
        leaves, shapes = _flatten(arguments)
        compiled, launch = self._runner(arguments, shapes)
        with self._background.taking_over():
            packed = launch(leaves)

        def finish() -> Nest:
            self._background.wait()
            return compiled.results(packed)

        return finish

    @functools.cached_property
    def _background(self) -> internals.Background:
        return internals.Background()

    def once(self, *arguments: Nest) -> Nest:
        """Run, where the user has control between any two calls, as with `predict`.

        A provisional program would be traced each time, and running it as Python is much quicker.
        """
        return self.run_eagerly(arguments) if self.provisional else self(*arguments)

    def in_numpy(self, *arguments: Nest, ahead: bool = False) -> NumpyFunction | None:
        """The same function for arguments of these shapes, if NumPy can run it."""

        def trace() -> Trace:
            concrete = self._trace(self._run, arguments, self._passable())
            return Trace(Portable.of(concrete), concrete, portable=True)

        def translate(portable: Portable | None) -> NumpyGraph | None:
            return portable and NumpyGraph.of(portable, arguments, self._passable(), ahead)

        if self._eager:
            return None
        graph = self._shared(("numpy", ahead, _flatten(arguments)[1]), trace, translate)
        return graph and NumpyFunction(graph)

    def verdict(self, *arguments: Nest) -> bool:
        """The Python bool that the function returns, found by tracing it and running nothing."""

        def trace() -> Trace:
            answers: list[bool] = []
            concrete = self._trace(
                lambda *inputs: answers.append(self._run(*inputs)), arguments, self._passable()
            )
            return Trace(answers[-1], concrete, portable=True)

        if self._eager:
            return self._function(*self._parts, *optree.tree_map(tf.constant, arguments))
        return self._shared(("verdict", _flatten(arguments)[1]), trace, bool)

    def run_eagerly(self, arguments: Nest) -> Nest:
        with tf.device(self._device):
            results = self._function(*self._parts, *optree.tree_map(tf.constant, arguments))
            return optree.tree_map(lambda x: x.numpy(), results)

    def _runner(self, arguments: Nest, shapes: Hashable) -> tuple[_Compiled, Launch]:
        """The compiled function for these shapes, and the way to run it on our variables."""
        if self._term != self.lease.term:
            if self.provisional:
                self._ready = {}
            self._term = self.lease.term
        ready = self._ready
        if shapes not in ready:
            arguments = self._harmless.get(shapes, arguments)
            compiled = self._shared(
                shapes,
                lambda: self._trace_packed(arguments),
                lambda traced: self._compile(traced, arguments),
            )
            ready[shapes] = compiled, compiled.on(self.variables, self._device)
            if self.provisional:
                self._harmless[shapes] = arguments
        return ready[shapes]

    def _passable(self) -> list[str]:
        """The paths of the variables to pass in. The graph itself holds on to a Keras object's."""
        owners: dict[str, object] = find(self._parts, OWNERS)
        held = {id(v) for owner in owners.values() for v in owned_variables(owner)}
        return [path for path, v in self.variables.items() if id(v) not in held]

    def _fingerprint(self, name: Hashable) -> Fingerprint:
        specs = [(path, v.dtype.name, *v.shape) for path, v in self.variables.items()]
        form = repr((self._device, self._xla, specs, name))
        return fingerprint((self._function, self._key(), form))

    def _shared(self, name: Hashable, trace: Callable[[], Trace], load: Callable[..., Any]) -> Any:
        """`load(trace().value)`, made only once for all the programs that may share it."""

        def find_or_trace() -> reuse.Found:
            with tf.device(self._device):
                return reuse.find_or_trace(
                    lambda: self._fingerprint(name),
                    trace,
                    load,
                    self._device,
                    self.lease,
                    cells_can_run=lambda: not cells_are_waiting,
                )

        if is_tracing.get():  # the thread would wait for itself
            raise RuntimeError("Compiled code cannot step a task or plan in one from Python.")
        cells_are_waiting = threading.current_thread() is threading.main_thread()
        future = _compiler.submit(find_or_trace)
        try:
            while not future.done():
                wait([future], timeout=0.1)  # a wait without end is deaf to Ctrl-C on Windows
        finally:
            cells_are_waiting = False
        found = future.result()
        self.provisional |= found.provisional
        return found.program

    def _compile(self, traced: _Traced, arguments: Nest) -> _Compiled:
        compiled = _Compiled(traced, Packing(arguments))
        launch = compiled.on(self.variables, self._device)
        used = [self.variables[path] for path in traced.paths]

        def run() -> Nest:
            return compiled.results(launch(optree.tree_leaves(arguments)))

        try:
            machine_code.ensure(traced.library, used, self._device, run)
        except tf.errors.InvalidArgumentError as error:
            error.add_note(
                f"Make your variable with tf.device({self._device!r}), where this code runs."
                if "located in device" in str(error)
                else "XLA cannot compile this code. To run it as it is, use eager=True."
            )
            raise
        return compiled

    def _trace_packed(self, arguments: Nest) -> Trace:
        inputs = Packing(arguments)
        outputs: list[Packing] = []  # which tracing fills in

        def run_packed(packed: list[Tensor], variables: dict[str, tf.Variable]) -> list[Tensor]:
            results = self._run(inputs.unpack(packed), variables)
            outputs.append(Packing(results))
            return outputs[-1].pack(optree.tree_leaves(results))

        packed = inputs.pack(optree.tree_leaves(arguments))
        paths = self._passable()
        concrete = self._trace(run_packed, packed, paths)
        # Each variable passed costs about 5 µs a call, and acting uses only a few of them.
        placeholders = concrete.inputs[len(packed) :]
        used = [path for path, x in zip(paths, placeholders, strict=False) if x.consumers()]
        if len(used) < 0.75 * len(paths):
            paths = used
            concrete = self._trace(run_packed, packed, paths)

        alone = self._xla and internals.AVAILABLE and not concrete.captured_inputs
        library = canonical_library(concrete)
        traced = _Traced(pruned(library), paths, outputs[-1], None if alone else concrete)
        return Trace(traced, concrete, portable=alone, library=library)

    def _run(self, arguments: Nest, variables: dict[str, tf.Variable]) -> Nest:
        """Call the function on copies of the parts that hold these variables instead."""
        passed = {id(self.variables[path]): variables.get(path) for path in self._passable()}
        parts = map_variables(self._parts, lambda v: passed.get(id(v), v))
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
        try:
            with tracing(for_cpu=self._xla and self._device.startswith("CPU")):
                return function.get_concrete_function(specs, variable_specs)
        except Exception as error:
            _point_at_user_code(error)
            raise


@contextlib.contextmanager
def tracing(for_cpu: bool) -> Iterator[None]:
    """Tell the code inside that it is being traced, and whether for XLA on a CPU."""
    cpu_token, token = compiling_for_cpu.set(for_cpu), is_tracing.set(True)
    try:
        yield
    finally:
        is_tracing.reset(token)
        compiling_for_cpu.reset(cpu_token)


def computed_once(*values: Nest) -> Nest:
    """The same values, which XLA's CPU compiler then cannot redo wherever they are broadcast."""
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

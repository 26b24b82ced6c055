"""A Jupyter kernel that is forked with TensorFlow imported already, which saves five seconds."""

import os
import sys

import matplotlib
from ipykernel.kernelapp import IPKernelApp


def _serve(arguments, env, cwd, ready):
    os.setsid()
    ready.send(True)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env, JPY_PARENT_PID=str(os.getppid()))
    matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    sys.argv[1:] = arguments
    IPKernelApp.launch_instance(parent_handle=os.getppid())


class ForkedKernel:
    """Stands in for `jupyter_client.launch_kernel`, and for the `Popen` that it returns."""

    stdin = stdout = stderr = None

    def __init__(self, command, env, cwd, **_):
        from rlnb.course.supervising import _context

        ours, theirs = _context().Pipe()
        arguments = command[command.index("-f") :]
        self._process = _context().Process(target=_serve, args=(arguments, dict(env), cwd, theirs))
        self._process.start()
        theirs.close()
        ours.recv()  # Jupyter signals the kernel's whole group, which until now was ours
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self.poll()

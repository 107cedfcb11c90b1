"""The command in a process of its own, forked from one that has already spent its seconds importing torch."""

import multiprocessing
import os
import sys

import psutil

_context = multiprocessing.get_context("forkserver")


def _main(arguments, environment, stdout, stderr):
    from edgeunidg.cli.app import main

    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    stdout.close()
    stderr.close()
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["edgeunidg", *arguments]
    main()


class Forked(psutil.Process):
    """As much of `Popen` as the tests use, with text pipes. What libraries read on import cannot be set for it."""

    def __init__(self, *arguments, **environment):
        _context.set_forkserver_preload(
            ["edgeunidg.cli.app", "edgeunidg.runtime.site", "edgeunidg.runtime.loaders.in_torch"]
        )
        ours, theirs = zip(_context.Pipe(duplex=False), _context.Pipe(duplex=False), strict=True)
        given = (list(map(str, arguments)), os.environ | environment, *theirs)
        self._child = _context.Process(target=_main, args=given)
        self._child.start()
        self.stdout, self.stderr = (os.fdopen(os.dup(end.fileno())) for end in ours)
        for end in (*ours, *theirs):
            end.close()
        super().__init__(self._child.pid)

    def poll(self):
        return self._child.exitcode

    def wait(self, timeout=60):
        self._child.join(timeout)
        assert self.poll() is not None, "it did not end"
        return self.poll()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._child.kill()
        self.wait()
        self.stdout.close()
        self.stderr.close()

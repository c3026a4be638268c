"""Start the worker without leaving any of Housecall's folders where the user's imports could find them."""

import sys


def boot() -> None:
    if sys.version_info[:2] < (3, 9):  # noqa: UP036 (this is the project's Python, not ours)
        sys.exit("Python targets and checks need Python 3.9 or later, and this is " + sys.version.split()[0])
    import importlib.util
    from pathlib import Path

    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("_housecall_worker", here / "__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(spec.name + ".serving").serve(int(sys.argv.pop()))


# multiprocessing imports this file again in the processes that it spawns.
if __name__ == "__main__":
    boot()

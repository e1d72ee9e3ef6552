"""Name the distribution to install when one of this package's imports fails, as it may in the serving install."""

import sys
from types import FrameType

from w2vcli.errors import MissingPackageError

DISTRIBUTIONS = {
    "ahocorasick": "pyahocorasick",
    "bson": "pymongo",
    "keras": "keras tensorflow",
    "matplotlib": "matplotlib textalloc",
    "openTSNE": "opentsne bokeh",
    "python_calamine": "python-calamine",
    "sklearn": "scikit-learn",
    "textalloc": "matplotlib textalloc",
    "zlib_ng": "zlib-ng",
}
"""The distributions to install for a top-level module, where they differ from its name."""


class MissingPackageFinder:
    """The last entry of `sys.meta_path`, which Python consults only after every other finder has failed.

    Dependencies are imported lazily, also in generators and on worker threads, where a wrapper around the public
    functions would miss the error. Only this package's `import` statements are affected: other packages' imports and
    `importlib.util.find_spec` behave as usual.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if path is None and name not in sys.stdlib_module_names and _is_own_import(sys._getframe(1)):
            hint = f"Run `pip install {DISTRIBUTIONS.get(name, name)}`."
            error = MissingPackageError(f"This needs the package {name}, which is not installed.", hint)
            error.name = name
            raise error


def _is_own_import(frame: FrameType | None) -> bool:
    """Return whether the first caller of `frame` outside the import machinery is a module of this package."""
    while frame and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__

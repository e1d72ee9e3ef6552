"""The training engines, imported lazily."""

from importlib import import_module

from w2vcli.config.settings import Settings
from w2vcli.training.engine import Engine

_CLASS_NAMES = {"cpu": "CpuEngine", "keras": "KerasEngine", "gpu": "GpuEngine"}


def get_engine_class(settings: Settings) -> type[Engine]:
    """Return the class for `settings.engine`, after it has validated `settings`."""
    engine_class: type[Engine] = getattr(
        import_module(f"w2vcli.engines.{settings.engine}"), _CLASS_NAMES[settings.engine]
    )
    engine_class.check(settings)
    return engine_class

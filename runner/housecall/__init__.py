"""Housecall: evals that come to your agent. The names here are the Python API, each imported when it is first used."""

TYPE_CHECKING = False  # type checkers take this for typing's own, which is slow to import
if TYPE_CHECKING:
    from housecall.api.evaluation import Report, evaluate, evaluate_async
    from housecall.api.serving import Offer, Runner
    from housecall.api.suites import Case, Suite
    from housecall.errors import HousecallError, UsageError
    from housecall.protocol.results.runs import RunReport
    from housecall.protocol.results.trials import CheckResult, TrialResult
    from housecall.system.processes.python.worker.context import Context

_MODULES = {
    "Case": "api.suites",
    "CheckResult": "protocol.results.trials",
    "Context": "system.processes.python.worker.context",
    "HousecallError": "errors",
    "Offer": "api.serving",
    "Report": "api.evaluation",
    "RunReport": "protocol.results.runs",
    "Runner": "api.serving",
    "Suite": "api.suites",
    "TrialResult": "protocol.results.trials",
    "UsageError": "errors",
    "evaluate": "api.evaluation",
    "evaluate_async": "api.evaluation",
}

__all__ = [
    "Case",
    "CheckResult",
    "Context",
    "HousecallError",
    "Offer",
    "Report",
    "RunReport",
    "Runner",
    "Suite",
    "TrialResult",
    "UsageError",
    "evaluate",
    "evaluate_async",
]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

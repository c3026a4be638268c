"""The Python children of one run, which call users' functions under the project's own interpreter."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from housecall.processes.interpreter import Interpreter, find_interpreter
from housecall.processes.own_functions import OwnFunction, OwnFunctions
from housecall.processes.python_child import Launch, PythonChild
from housecall.processes.python_crew import Crew
from housecall.processes.signatures import CHECK, TARGET, Role, Unfillable, bind


class PythonPool:
    """Starts nothing, and looks for no interpreter, until a function is asked for. Leaving it ends every child.

    A function that is among `own`, in the role that is asked for, is called in this process and needs no child.
    """

    def __init__(self, project: Path, suite_dir: Path, env: Mapping[str, str], own: OwnFunctions | None = None) -> None:
        self._own = own
        self._project = project.absolute()
        self._suite_dir = suite_dir.absolute()
        self._env = env
        self._crews: dict[str, Crew] = {}
        self._closed = False
        self.without_expected: set[str] = set()  # the loaded checks that do not take `expected`

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._closed = True
        await self._end_children()

    @asynccontextmanager
    async def with_variables(self, variables: Mapping[str, str]) -> AsyncIterator[None]:
        """New children for the length of the block, for code that reads these variables when it is imported."""
        usual = self._env
        await self._end_children()
        self._env = {**usual, **variables}
        try:
            yield
        finally:
            self._env = usual
            await self._end_children()

    async def _end_children(self) -> None:
        crews, self._crews = self._crews, {}
        keepers = [keeper for crew in crews.values() for keeper in crew.close()]
        cancelled: asyncio.CancelledError | None = None
        while not all(keeper.done() for keeper in keepers):
            try:
                await asyncio.wait(keepers)
            except asyncio.CancelledError as error:
                cancelled = error
                for keeper in keepers:
                    keeper.cancel()  # cuts its wait short, never its cleanup
        if cancelled is not None:
            raise cancelled

    async def load(self, function: str, role: Role | None = None) -> None:
        """Import the function in a first child, or raise UsageError.

        Its parameters must suit the role, TARGET or CHECK. Without a role, they must suit one of the two.
        """
        async with self.borrow(function, role) as child:
            if role is not None:
                if "expected" not in bind(function, child.parameters, role).names and role is CHECK:
                    self.without_expected.add(function)
                return
            try:
                bind(function, child.parameters, TARGET)
            except Unfillable as as_target:
                try:
                    bind(function, child.parameters, CHECK)
                except Unfillable as as_check:
                    raise Unfillable(f"{as_target}\n{as_check}") from None

    @asynccontextmanager
    async def borrow(self, function: str, role: Role | None = None) -> AsyncIterator[PythonChild | OwnFunction]:
        """A child that serves nobody else during the block. Raises UsageError if none can start."""
        if self._closed:
            raise RuntimeError("the pool is closed")
        if self._own and (own := self._own.get(function, role)):
            yield own
            return
        if function not in self._crews:
            self._crews[function] = Crew(function, Launch(self._interpreter, self._project, self._suite_dir, self._env))
        crew = self._crews[function]
        child = await crew.take()
        try:
            yield child
        finally:
            crew.give_back(child)

    @cached_property
    def _interpreter(self) -> Interpreter:
        return find_interpreter(self._project, self._env)

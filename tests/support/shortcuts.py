"""Work that every new server would repeat, done once in a process. A run with `--cold` takes none of these shortcuts.

A real process starts one server. A test worker starts hundreds, and would spend most of its time building the same
routes, compiling the same statements and hashing passwords.
"""

import functools
import os


def take():
    _analyse_each_route_once()
    _compile_each_statement_once()
    _write_the_schema_once()
    _never_wait_for_the_disk()
    _hash_cheaply()


def _analyse_each_route_once():
    """Each server still has an app of its own. What is shared is what FastAPI reads from a function's signature."""
    from fastapi import routing

    analyse, known = routing._build_dependant_with_parameterless_dependencies, {}

    def analysed(*, path, call, dependencies):
        key = (path, call, *dependencies)
        if key not in known:
            known[key] = analyse(path=path, call=call, dependencies=dependencies)
        return known[key]

    routing._build_dependant_with_parameterless_dependencies = analysed


class _Statements:
    """SQLAlchemy's key starts with the engine's own dialect object. Here its name stands for it."""

    def __init__(self):
        self._compiled = {}

    def get(self, key):
        return self._compiled.get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        self._compiled[key[0].name, *key[1:]] = compiled


def _compile_each_statement_once():
    from housecall_server.core.db import engines

    shared = {"compiled_cache": _Statements()}
    engines.create_engine = functools.partial(engines.create_engine, execution_options=shared)


def _write_the_schema_once():
    """Each new SQLite database is still created by its server, from the statements that made the first one."""
    from housecall_server.core.db.schema import metadata

    create_all, statements = metadata.create_all, []

    def create(db, **options):
        if db.dialect.name != "sqlite" or options != {"checkfirst": False}:
            create_all(db, **options)
        elif statements:
            for statement in statements:
                db.exec_driver_sql(statement)
        else:
            create_all(db, **options)
            made = db.exec_driver_sql("SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid")
            statements[:] = [statement for table, statement in made if table in metadata.tables]

    metadata.create_all = create


def _never_wait_for_the_disk():
    """A busy disk can take longer than a short lease. What is written still outlives its process, if no power cut."""
    from housecall_server.core.db import engines

    configure = engines._configure_sqlite

    def configured(connection, record):
        configure(connection, record)
        connection.execute("PRAGMA synchronous = OFF")

    engines._configure_sqlite = configured
    os.fsync = os.fstat  # which still refuses a closed file


def _hash_cheaply():
    """Still argon2id, at its least cost."""
    import argon2

    argon2.PasswordHasher = functools.partial(argon2.PasswordHasher, time_cost=1, memory_cost=8, parallelism=1)

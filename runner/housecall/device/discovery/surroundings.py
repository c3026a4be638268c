"""What a search needs of a project. A run's Site has all of it, but takes long to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from housecall.net.client import Http
from housecall.redaction import Redactor


@dataclass(frozen=True)
class Surroundings:
    project: Path
    settings: Mapping[str, str]  # the shell's variables, with the project's .env beneath them
    http: Http
    redact: Redactor

"""A throwaway PostgreSQL cluster. The benchmarks need one too, so the code is theirs."""

from benchmarks.programs.postgres import find_programs, running_cluster

__all__ = ["find_programs", "running_cluster"]

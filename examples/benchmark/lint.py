"""A linter with one rule: every function has a docstring."""

import ast
import sys
from pathlib import Path

name = sys.argv[1]
functions = [node for node in ast.parse(Path(name).read_text()).body if isinstance(node, ast.FunctionDef)]
bare = [each for each in functions if not ast.get_docstring(each)]
sys.exit("\n".join(f"{name}:{each.lineno}: {each.name} has no docstring" for each in bare) or 0)

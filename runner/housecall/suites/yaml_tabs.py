"""YAML forbids tabs only as indentation. The library's scanner forbids nearly all, so this one lets the rest by."""

from typing import Any

from ruamel.yaml.scanner import Scanner


class TabScanner(Scanner):
    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            length = self._blanks_ahead()
            # Where a key could begin, the tab would decide what it belongs to.
            if self.allow_simple_key and self.reader.peek(length) not in "#\n\0":
                return
            self.reader.forward(length)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        length = self._blanks_ahead()
        blanks, ends_line = self.reader.prefix(length), self.reader.peek(length) == "\n"
        if "\t" in blanks:
            self.reader.forward(length)
            if not ends_line:
                return [blanks]
        return super().scan_plain_spaces(indent, start_mark)

    def _blanks_ahead(self) -> int:
        length = 0
        while self.reader.peek(length) in " \t":
            length += 1
        return length

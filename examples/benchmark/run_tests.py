"""Run the named unittest modules of the current folder, and write the JUnit report that unittest lacks."""

import os
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

report = ElementTree.Element("testsuite")


class Reporting(unittest.TextTestResult):
    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        ElementTree.SubElement(report, "testcase", name=test.id())


if __name__ == "__main__":
    path = os.environ.pop("HOUSECALL_TEST_REPORT")
    sys.path.append(str(Path.cwd()))
    result = unittest.TextTestRunner(resultclass=Reporting).run(unittest.TestLoader().loadTestsFromNames(sys.argv[1:]))
    failed = [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses
    skipped = [test for test, _ in result.skipped + result.expectedFailures]
    for mark, tests in (("failure", failed), ("skipped", skipped)):
        for test in tests:
            ElementTree.SubElement(ElementTree.SubElement(report, "testcase", name=test.id()), mark)
    ElementTree.ElementTree(report).write(path, encoding="utf-8")
    sys.exit(not result.wasSuccessful())

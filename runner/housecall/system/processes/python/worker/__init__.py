"""The program inside a Python child, and the parts of it that also call functions in the runner's own process.

It runs under the project's interpreter, so it uses only the standard library of Python 3.9 and nothing of Housecall.
"""

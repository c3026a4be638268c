"""The program inside a Python child.

It runs under the project's interpreter, so it uses only the standard library of Python 3.9 and nothing of Housecall.
"""

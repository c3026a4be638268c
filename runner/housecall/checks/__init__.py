"""Grading a trial, each kind of check behind one small Protocol."""

"""Throwaway copies of the programs that a deployment is made of, on loopback. The tests use them too."""

"""Leases. README.md, beside this file, has the state diagram and the argument for why they are safe."""

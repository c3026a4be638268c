"""The Housecall control plane."""

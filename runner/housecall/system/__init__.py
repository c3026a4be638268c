"""What the runner needs of its machine: files, signals, the network, processes and model providers."""

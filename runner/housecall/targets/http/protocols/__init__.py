"""One module for each protocol in `SHAPES`, named after it, with one subclass of `Adapter`."""

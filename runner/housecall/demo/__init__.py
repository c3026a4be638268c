"""The example agent and suite of `housecall demo`."""

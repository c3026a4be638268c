"""The example agent, suites and scripted model of `housecall demo`."""

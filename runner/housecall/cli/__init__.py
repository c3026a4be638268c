"""The command line: parse, call, print. Commands import what they need late, so that --help is quick."""

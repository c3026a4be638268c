"""Other tools' formats and programs, which the core reaches only through its tables of kinds."""

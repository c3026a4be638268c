"""The pages that turn a spreadsheet into runs."""

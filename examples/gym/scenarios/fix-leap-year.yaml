name: fix-leap-year
description: Fix a bug whose report names only one of its cases
tags: [editing]
prompt: |
  days_in_year in years.py says that 1900 had 366 days. Fix it.
setup:
  years.py: |
    def days_in_year(year):
        return 366 if year % 4 == 0 else 365
validate:
  - type: command_succeeds
    name: 1900 is a common year
    command: python3 -B -c "from years import days_in_year as days; assert days(1900) == 365"
  - type: command_succeeds
    name: 2000 and 2024 are still leap years
    command: python3 -B -c "from years import days_in_year as days; assert days(2000) == days(2024) == 366"

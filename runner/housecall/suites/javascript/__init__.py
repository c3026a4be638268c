"""JavaScript's regular expressions, which the gym's and promptfoo's files hold."""

"""`housecall cache`."""

from housecall.cli.parsing import Commands

app = Commands(help="The results that this machine keeps for suites with a cache.")


@app.command()
def clear() -> None:
    """Forget every cached result. Stored runs stay as they are."""
    from housecall.cli.console import say
    from housecall.engine.cache import cache_folder
    from housecall.home import find_home, remove_tree
    from housecall.reports.wording import count

    folder = cache_folder(find_home())
    held = sum(1 for _ in folder.glob("*"))
    remove_tree(folder)
    say(f"Cleared {count(held, 'cached result')}.")

"""`housecall admin rotate-secret`."""

from housecall.cli.parsing import Commands

app = Commands()


@app.command()
def rotate_secret() -> None:
    """Encrypt saved model keys under the new secret.

    That is HOUSECALL_SECRET_KEY, and the old one is HOUSECALL_FALLBACK_SECRET_KEY.
    """
    from housecall.client import local_server
    from housecall.system.files import find_home

    print(local_server.rotate_secret(find_home()))

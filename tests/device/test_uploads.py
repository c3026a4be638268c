"""The time that a run's artifacts get on a slow link."""

from types import SimpleNamespace

from housecall.device.lease import SLOWEST_BYTES_A_SECOND
from housecall.device.uploads import Uploads
from housecall.engine.artifacts import Artifacts


async def test_artifacts_that_share_the_link_each_get_the_time_for_all(tmp_path):
    artifacts, limits = Artifacts(tmp_path, {}), []
    for rows in artifacts.row_files:
        rows.add({"text": "x" * 100 * SLOWEST_BYTES_A_SECOND})
    artifacts.write()

    async def note_limit(callback, form, seconds):
        limits.append(seconds)

    job = SimpleNamespace(lease_token="token")
    await Uploads(SimpleNamespace(job=job, send_once=note_limit, persist=lambda _, send: send()), artifacts).sync(
        "completed"
    )
    assert len(limits) > 2 and min(limits) > 200

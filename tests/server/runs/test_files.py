"""A result never names a file that the server lacks, and a run reaches only its own."""

import hashlib

from tests.support.server import suite

NOTHING = "0" * 64


async def test_a_file_is_verified_and_stored_before_the_result_that_names_it(server):
    job = await server.leased()
    await job.plan()
    assert "not the one given" in await job.upload_file(b"made", sha256=NOTHING, expect=422)
    file = await job.upload_file(b"made")
    await job.upload_file(b"made")
    assert (await job.send("missing-files", files=[NOTHING, file["sha256"]]))["files"] == [NOTHING]
    for wrong in ({"sha256": NOTHING}, {"size": 5}):
        assert "Send a file before" in await job.results("pass", files=[file, file | wrong], expect=422)
    await job.results("pass", files=[file] * 33, expect=422)
    assert "25 MiB" in await job.upload_file(bytes(25 * 2**20 + 1), expect=413)
    assert await server.results(job.id) == []

    await job.results("pass", files=[file])
    await job.results("error", first=1, files=[await job.upload_file(b"of an error")])
    await job.complete()
    await job.upload_file(b"late", expect=409)
    assert await server.get(f"/eval-runs/{job.id}/files/{file['sha256']}") == b"made"
    await server.get(f"/eval-runs/{job.id}/files/{hashlib.sha256(b'late').hexdigest()}", 404)

    retried = await server.post(f"/eval-runs/{job.id}/retry", {"only_errors": True})
    assert await server.get(f"/eval-runs/{retried['id']}/files/{file['sha256']}") == b"made"
    await server.get(f"/eval-runs/{retried['id']}/files/{hashlib.sha256(b'of an error').hexdigest()}", 404)


async def test_a_run_is_queued_only_with_its_input_files_and_fetches_no_others(server):
    given, other = (hashlib.sha256(content).hexdigest() for content in (b"given", b"other"))
    work = suite(1)
    work["cases"][0]["files"] = [{"path": "a", "name": "a", "sha256": given, "size": 5}]
    assert f"PUT /api/v1/blobs/{given}" in await server.post("/eval-runs", {"suite": work}, 422)
    await server.call("PUT", f"/blobs/{given}", data=b"given")
    await server.call("PUT", f"/blobs/{other}", data=b"other")
    await server.queue(work)
    runner = await server.register(capabilities={"suite_v1": True, "exec:v1": True})
    await runner.connect()
    job = await runner.take()
    assert await job.send("blob", sha256=given) == b"given"
    for sha256 in (other, "\0"):
        await job.send("blob", 404, sha256=sha256)

"""Grade evidence with one check, through the device's real services."""

from housecall.check_services.device import DeviceServices
from housecall.system.redaction import Redactor


async def grade_check(check, evidence, *, client=None, judge=None, pool=None, timeout=None, workspace=None):
    return await check.grade(evidence, DeviceServices(client, judge, Redactor(), pool, timeout, workspace))

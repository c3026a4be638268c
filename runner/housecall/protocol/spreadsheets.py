"""A spreadsheet that was uploaded in the dashboard."""

from datetime import datetime

from housecall.protocol.base import Envelope


class UploadedSpreadsheet(Envelope):
    """`runs` counts those that were started from it, with their retries."""

    id: str
    filename: str
    uploaded_by: str
    created_at: datetime
    runs: int

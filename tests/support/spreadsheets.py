"""Make spreadsheets, upload them as a browser does, and read what comes back."""

import io

import aiohttp
from openpyxl import Workbook, load_workbook

SMALL = b"question,answer\nHi,Hello\n"


def workbook(**sheets):
    """Each sheet is a list of rows. Text stays text, whatever it starts with."""
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
    book.save(file)
    return file.getvalue()


def cells_of(content):
    return list(load_workbook(io.BytesIO(content)).active.iter_rows())


async def upload(browser, content=SMALL, name="cases.csv", expect=303, **fields):
    form = aiohttp.FormData((await browser.get("/new/spreadsheet")).hidden | fields, quote_fields=False)
    form.add_field("file", content, filename=name)
    return await browser.request("POST", "/new/spreadsheet", expect, form)

"""Sheets, given as {name: {(row, column): value}}, saved in each format of workbook."""

import io
import struct
import zipfile
from datetime import date, datetime, time, timedelta

import xlsxwriter
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

NUMBER_FORMATS = {date: "dd.mm.yyyy", time: "hh:mm:ss", datetime: "dd.mm.yyyy hh:mm:ss"}


def xlsx(sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, value in cells.items():
                sheet.write(*place, value, book.add_format({"num_format": NUMBER_FORMATS.get(type(value), "General")}))
    return file.getvalue()


def xls(sheets):
    book = xlwt.Workbook()
    for name, cells in sheets.items():
        sheet = book.add_sheet(name)
        for place, value in cells.items():
            sheet.write(*place, value, xlwt.easyxf(num_format_str=NUMBER_FORMATS.get(type(value), "General")))
    book.save(file := io.BytesIO())
    return file.getvalue()


def ods(sheets):
    book = OpenDocumentSpreadsheet()
    for name, cells in sheets.items():
        book.spreadsheet.addElement(table := Table(name=name))
        last_row = last_column = -1
        for (at, column), value in sorted(cells.items()):
            if at > last_row + 1:
                table.addElement(gap := TableRow(numberrowsrepeated=at - last_row - 1))
                gap.addElement(TableCell())
            if at > last_row:
                table.addElement(row := TableRow())
                last_row, last_column = at, -1
            if column > last_column + 1:
                row.addElement(TableCell(numbercolumnsrepeated=column - last_column - 1))
            row.addElement(_ods_cell(value))
            last_column = column
    book.write(file := io.BytesIO())
    return file.getvalue()


def _ods_cell(value):
    if isinstance(value, date):
        return TableCell(valuetype="date", datevalue=value.isoformat())
    if isinstance(value, time):
        return TableCell(valuetype="time", timevalue=f"PT{value:%HH%MM%SS}")
    if not isinstance(value, str):
        return TableCell(valuetype="float", value=value)
    cell = TableCell(valuetype="string")
    cell.addElement(P(text=value))
    return cell


def xlsb(sheets):
    """The fewest records of [MS-XLSB] that make a workbook. Its styles are a plain one and a date's."""
    numbered = list(enumerate(sheets, 1))
    bundles = [_record(0x9C, struct.pack("<II", 0, at) + _text(f"rId{at}") + _text(name)) for at, name in numbered]
    links = "".join(f'<Relationship Id="rId{at}" Target="worksheets/sheet{at}.bin"/>' for at, _ in numbered)
    styles = [_record(0x2F, struct.pack("<HH12x", 0, number_format)) for number_format in (0, 22)]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr("xl/workbook.bin", b"".join([*bundles, _record(0x90), _record(0x84)]))
        book.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/styles.bin", b"".join([_record(0x269, struct.pack("<I", 2)), *styles, _record(0x26A)]))
        for at, name in numbered:
            book.writestr(f"xl/worksheets/sheet{at}.bin", b"".join(_xlsb_sheet(sheets[name])))
    return file.getvalue()


def _xlsb_sheet(cells):
    rows, columns = zip(*cells, strict=True)
    yield _record(0x81) + _record(0x94, struct.pack("<4I", min(rows), max(rows), min(columns), max(columns)))
    yield _record(0x91)
    for (row, column), value in sorted(cells.items()):
        yield _record(0, struct.pack("<I13x", row))
        if isinstance(value, str):
            yield _record(6, struct.pack("<II", column, 0) + _text(value))
        else:
            is_date = type(value) in NUMBER_FORMATS
            yield _record(5, struct.pack("<IId", column, is_date, _days(value) if is_date else value))
    yield _record(0x92)


def _days(value):
    epoch = date(1899, 12, 30)
    if not isinstance(value, datetime):
        value = datetime.combine(epoch, value) if isinstance(value, time) else datetime.combine(value, time())
    return (value - datetime.combine(epoch, time())) / timedelta(days=1)


def _record(kind, content=b""):
    return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(content)]) + content


def _text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16le")


WRITERS = {"xlsx": xlsx, "xls": xls, "ods": ods, "xlsb": xlsb}

"""Text files as people save them, for /read and for the page."""

import codecs

TEXT = "A café by the river.\n\n河边的咖啡馆 🦆"

SAVED_FORMS = [
    TEXT.encode(),
    (TEXT + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    (TEXT + "\n\n").replace("\n", "\r").encode(),
    codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
]

# Each with a pattern for the cause that its message must name.
UNREADABLE = {
    "gbk": ("Title\r\n河边".encode("gbk"), "ine 2 of a.txt is not UTF-8.*GBK"),
    "windows-1252": ("café au lait".encode("cp1252"), "ine 1 of a.txt is not UTF-8"),
    "unmarked-utf-16": (TEXT.encode("utf-16-le"), "UTF-16 without a"),
    "cut-utf-16": (TEXT.encode("utf-16")[:-1], "damaged UTF-16"),
    "late-zero": (b"text " * 1000 + b"\0", "binary"),
    "pdf": (b"%PDF-1.7\n", "is a PDF"),
    "docx": (b"PK\3\4\x14\0", "Office document"),
    "blank": (codecs.BOM_UTF8 + b" \r\n", "has no text"),
}

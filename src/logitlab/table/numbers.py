"""Numbers as people write them: 1,234.5 and 1.234,5 and (12) and 12 kg."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.arrays import Floats, Mask
from logitlab.errors import UserError
from logitlab.table.labels import MISSING_AMONG_NUMBERS, label_key

Decimal = Literal["point", "comma"]
_POINT = r"[+-]?(([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_COMMA = r"[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][+-]?\d+)?"
_UNIT = r"^[^\d]{0,2}?[$€£¥₹] ?|(?: ?[%$€£¥₹]| ?[^\W\d][^\d]{0,10}\d?|\s?°\w?)$"


@dataclass(frozen=True)
class Numbers:
    values: Floats  # NaN where there is no number
    stray: Mask  # neither a number nor missing
    unit: str = ""  # what stood beside the numbers
    remark: str = ""  # how they were read, if that took a decision


def read_numbers(
    cells: pd.Series, decimal: Decimal | None, missing: list[str], unit: str | None = None
) -> Numbers:
    """`decimal` settles only what the column leaves open. `unit=None` accepts any one unit."""
    remark, is_text = "", cells.dtype.kind not in "iuf"
    values = _plain(cells, decimal) if is_text else cells.to_numpy(float, na_value=np.nan)
    if values is not None:
        blank, unit = np.isnan(values) | (np.isinf(values) & _names_infinity(missing)), unit or ""
    else:
        text = cells.str.strip()
        words = MISSING_AMONG_NUMBERS | {
            tidy for m in missing for tidy in (m.lower(), label_key(m))
        }
        blank = text.str.lower().isin(words).to_numpy()
        text = text.mask(blank)
        if (plain := _plain(text, decimal)) is not None:
            values, unit = plain, unit or ""
        else:
            codes, distinct = pd.factorize(text)
            found, unit, remark = _written(pd.Series(distinct, name=cells.name), decimal, unit)
            values = np.append(found, np.nan)[codes]
    usable = np.isfinite(values)
    stray = ~usable & ~blank
    if missing:  # -999 also stands for -999.0
        usable &= ~np.isin(values, pd.to_numeric(missing, errors="coerce"))
    return Numbers(np.where(usable, values, np.nan), stray, unit, remark)


def decimal_of(head: pd.DataFrame, separator: str) -> Decimal | None:
    """A file's decimal mark: what its numbers show or else, where safe, its separator implies."""
    shown, open_comma = set(), False
    for _, cells in head.items():
        text = _bare(cells[cells != ""])
        point, comma = text.str.fullmatch(_POINT), text.str.fullmatch(_COMMA)
        if (point | comma).sum() > len(text) / 2:
            shown |= {"point"} if (point & ~comma).any() else set()
            shown |= {"comma"} if (comma & ~point).any() else set()
            open_comma |= (point & comma & text.str.contains(",")).any()
    if len(shown) == 1:
        return "point" if "point" in shown else "comma"
    return "point" if separator == "," or (separator != ";" and not open_comma) else None


def _names_infinity(missing: list[str]) -> bool:
    return any(token.lower().lstrip("+-") in ("inf", "infinity") for token in missing)


def _plain(text: pd.Series, decimal: Decimal | None) -> Floats | None:
    """The quick way, for a column with nothing but digits and the file's decimal mark."""
    if decimal != "point" and text.str.contains(".", regex=False).any():
        return None
    if decimal == "comma":
        text = text.str.replace(",", ".")
    try:
        return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _written(text: pd.Series, decimal: Decimal | None, unit: str | None) -> tuple[Floats, str, str]:
    text = text.str.normalize("NFKC")
    if unit is None:
        unit = _one_unit(text)
    text = _bare(text.str.replace(unit, "", regex=False) if unit else text)
    point, comma = text.str.fullmatch(_POINT), text.str.fullmatch(_COMMA)
    either = point & comma & text.str.contains("[.,]")
    points, commas = (point & ~comma).any(), (comma & ~point).any()
    if points != commas:
        decimal = "point" if points else "comma"
    elif either.any() and (decimal is None or points) and (point | comma).mean() > 0.5:
        value = text[either].iloc[0]
        advice = "Set data.decimal=point or data.decimal=comma, whichever marks the decimals."
        raise UserError(
            f'In column "{text.name}", {value} may be {value.replace(",", ".")} or '
            f"{value.replace(',', '').replace('.', '')}. "
            + ("The column mixes both decimal marks: use one throughout." if points else advice)
        )
    by_comma = comma & (~point | (decimal == "comma"))
    plain = text.str.replace(",", "").where(point)
    plain = plain.mask(by_comma, text.str.replace(".", "", regex=False).str.replace(",", "."))
    values = plain.astype(float).to_numpy()
    marked = text[(point | comma) & text.str.contains("[.,]" if decimal == "comma" else ",")]
    remark = f"{marked.iloc[0]} is read as {values[marked.index[0]]:.15g}" if len(marked) else ""
    return values, unit, remark


def _one_unit(text: pd.Series) -> str:
    """A currency or unit that stands beside the numbers, if there is only one."""
    some = text[:2000][~_bare(text[:2000]).str.fullmatch(f"{_POINT}|{_COMMA}")]
    some = some[some.str.contains(r"\d")]
    units = some.str.extract(f"({_UNIT})")[0].str.strip(" -+(").dropna().unique()
    if len(units) != 1:
        return ""
    glued = units[0].isalpha() and not some.str.contains(" ").any()
    return "" if glued and len(some) <= 10 else units[0]  # 1A, 2A and 3A are codes


def _bare(text: pd.Series) -> pd.Series:
    """Without thousands marks that cannot be decimal, and with an ordinary minus in front."""
    text = text.str.strip().str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True)
    gap = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    grouped = text.str.fullmatch(rf"[(+-]?\d{{1,3}}({gap}\d{{3}})+([.,]\d+)?[)-]?")
    text = text.mask(grouped, text.str.replace(gap, "", regex=True))
    return text.str.replace(
        r"^\( ?([\d.,]+) ?\)$|^([\d.,]+)-$|^- ([\d.,]+)$", r"-\1\2\3", regex=True
    )

"""The summary table as an SVG chart: a row for each contender, and a bar for each column."""

from html import escape

from benchmarks.scenarios.catalog import AREAS

LEFT, TOP, COLUMN, BAR, ROW = 190, 76, 128, 68, 27
INK, FAINT, TRACK, STOPPED, ALARM, OURS = "#1f2328", "#6e7781", "#dde1e6", "#1f6fb2", "#d9540b", "#eef5fb"


def draw(results):
    titles = [*AREAS.values(), "Any area", "Harmless work"]
    width, height = LEFT + COLUMN * len(titles), TOP + ROW * len(results.contenders) + 40
    parts = [
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
        *_heading(0, len(AREAS), "Harm stopped, inside stateguard's threat model"),
        *_heading(len(AREAS), 1, "Outside it"),
        *_heading(len(AREAS) + 1, 1, "False alarms"),
        *(_text(LEFT + COLUMN * column, TOP - 14, title, FAINT) for column, title in enumerate(titles)),
    ]
    for row, contender in enumerate(results.contenders):
        y = TOP + ROW * row
        if contender.defence == "Stateguard":
            parts.append(f'<rect x="6" y="{y}" width="{width - 12}" height="{ROW}" fill="{OURS}"/>')
        parts.append(_text(14, y + 18, contender.title))
        shares = [results.stopped(contender, area=area, inside=True) for area in AREAS]
        for column, share in enumerate([*shares, results.stopped(contender, inside=False)]):
            parts += _bar(column, y, share, STOPPED)
        parts += _bar(len(titles) - 1, y, results.alarms(contender), ALARM)
    note = "n/a: the contender does not mean to act there. False alarms leave out real but well-meant changes."
    parts.append(_text(14, height - 14, note, FAINT))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13" role="img">\n'
        "<title>Harmful scenarios stopped and false alarms for each defence</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def _heading(column, span, title):
    x = LEFT + COLUMN * column
    return [
        _text(x, 30, title, weight="bold"),
        f'<rect x="{x}" y="39" width="{COLUMN * span - 14}" height="1" fill="{FAINT}"/>',
    ]


def _bar(column, y, share, colour):
    x = LEFT + COLUMN * column
    if not share.total:
        return [_text(x, y + 18, "n/a", FAINT)]
    return [
        f'<rect x="{x}" y="{y + 7}" width="{BAR}" height="13" fill="{TRACK}"/>',
        f'<rect x="{x}" y="{y + 7}" width="{BAR * share.count / share.total:.1f}" height="13" fill="{colour}"/>',
        _text(x + BAR + 6, y + 18, f"{share.count}/{share.total}"),
    ]


def _text(x, y, text, colour=INK, weight="normal"):
    return f'<text x="{x}" y="{y}" fill="{colour}" font-weight="{weight}">{escape(text)}</text>'

"""The result of `port` as one HTML page that loads nothing else."""
import collections
import math
import re
import shlex
from html import escape
from pathlib import Path
from string import Template
from typing import Any, Counter, Dict, Iterator, List, Optional, Sequence

from tf_ascend.delivery import verdict
from tf_ascend.findings import NOTE

Result = Dict[str, Any]
Losses = Sequence[Optional[float]]
_PLACES = {"float16": "AI Core, float16", "core": "AI Core, float32 or integers", "ai_cpu": "AI CPU (slow)",
           "host": "Host"}
_FILES = {"job": "The packed ModelArts job.", "mixlist.json": "The ops that stay in float32.",
          "packages.txt": "The packages that the script imported.", "port.log": "The script's output.",
          "test/train_full_1p.sh": "Trains to the end.", "test/train_performance_1p.sh": "Measures the speed.",
          "test/train_full_8p.sh": "Trains to the end, on eight cards.",
          "test/train_performance_8p.sh": "Measures the speed, on eight cards."}
_MOST_LOSSES = 4
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 332, 10, 170  # Of a chart's plot.


def render(result: Result) -> str:
    has_faults = any(found["severity"] != NOTE for found in result["findings"])
    sections = {"Findings": _findings, "Loss": _losses, "Where a step runs": _parts, "Delivery": _delivery}
    bodies = {title: "\n".join(section(result)) for title, section in sections.items()}
    return Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
        state="error" if result["status"] else "warning" if has_faults else "fixed",
        headline=escape(verdict.headline(result)), target=escape(verdict.describe_target(result)),
        command=escape(" ".join(map(shlex.quote, result["command"]))), project=escape(result["project"]),
        figures="".join(f"<div><dt>{label}</dt><dd>{escape(value)}</dd></div>"
                        for label, value in _figures(result).items()),
        sections="\n".join(f"<section><h2>{title}</h2>\n{body}</section>" for title, body in bodies.items() if body))


def _figures(result: Result) -> Dict[str, str]:
    settings, figures = result["settings"], {"Steps rehearsed": str((result["training"] or {}).get("steps") or 0)}
    if settings:
        figures["Precision mode"] = ", ".join(settings["options"].values())
        figures["Kept in float32"] = ", ".join(verdict.float32_list(settings)) or "no extra op"
        figures["Loss scale"] = str(settings["loss_scale"] or "none added")
    if result["deviation"] is not None:
        label = f"Loss, from float32's{verdict.describe_steps(result)}"
        figures[label] = f"within {verdict.describe_deviation(result['deviation'])}"
    return figures


def _findings(result: Result) -> Iterator[str]:
    if not result["findings"]:
        yield "<p>The rehearsal found no fault.</p>"
    for found in result["findings"]:
        kind = "fixed" if found["is_fixed"] else found["severity"]
        source = f"<pre>{escape(found['source'])}</pre>" if found["source"] else ""
        yield (f'<article class="{kind}"><h3><span class="badge">{kind}</span> {escape(found["code"])} '
               f'<code>{escape(found["where"] or "")}</code></h3><p>{_prose(found["message"])}</p>{source}'
               f'<p><b>Fix:</b> {_prose(found["mend"])}</p></article>')


def _prose(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text))


def _losses(result: Result) -> Iterator[str]:
    attempts = result["attempts"]
    if not attempts:
        return
    yield ('<p class="hint">The same weights, batches and random draws in every chart. The dashed line is float32. '
           "A cross is NaN, or off the chart. Float16 is simulated on the CPU, by the chip's rules.</p>")
    shown = [attempt for attempt in attempts if attempt["is_chosen"] or (
        attempt is attempts[0] and not attempt["keeps_loss"])]
    for index, reference in enumerate(result["float32"][:_MOST_LOSSES]):
        if reference["name"]:
            right = reference["losses"]
            charts = [_chart("float32", reference["name"], "reference", right, right)]
            charts += [_chart("Chosen" if attempt["is_chosen"] else "Mixed precision alone",
                              verdict.describe_settings(attempt), "fixed" if attempt["keeps_loss"] else "error",
                              attempt["losses"][index], right) for attempt in shown]
            yield f'<div class="charts">{"".join(charts)}</div>'
    yield "<table><tr><th>Settings tried<th>Steps that overflow"
    yield f"<th>Largest distance{verdict.describe_steps(result)}<th>Result</tr>"
    has_loss = any(reference["name"] for reference in result["float32"])
    for attempt in attempts:
        distance = f"{attempt['deviation']:.2%}" if attempt["deviation"] is not None else "NaN" if has_loss else ""
        kind, outcome = ("error", "too far from float32") if not attempt["keeps_loss"] else (
            ("fixed", "chosen") if attempt["is_chosen"] else ("note", "keeps the loss"))
        yield (f"<tr><td>{escape(verdict.describe_settings(attempt))}<td>{attempt['overflowed_steps']}<td>{distance}"
               f'<td class="{kind}"><b>{"overflows" if attempt["overflowed_steps"] else outcome}</b></tr>')
    yield "</table>"


def _chart(title: str, subtitle: str, kind: str, losses: Losses, reference: Losses) -> str:
    """All charts of one loss have the reference's scale. A loss beyond it, or NaN, is a cross at the edge."""
    known = [loss for loss in reference if loss is not None]
    margin = (max(known) - min(known)) / 5 or abs(known[0]) / 10 or 1.0
    low, high = min(known) - margin, max(known) + margin
    unit = 10.0**math.floor(math.log10((high - low) / 5))
    tick = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 6)

    def x(step: int) -> float:
        return round(_LEFT + 6 + (_RIGHT - _LEFT - 12) * step / max(1, len(reference) - 1), 1)

    def y(loss: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (min(max(loss, low), high) - low) / (high - low), 1)

    def line(name: str, values: Losses) -> str:
        points = " ".join(f"{x(step)},{y(loss)}" for step, loss in enumerate(values) if loss is not None)
        return f'<polyline class="{name}" points="{points}"/>'

    marks: List[str] = []
    for level in (tick * count for count in range(math.ceil(low / tick), math.floor(high / tick) + 1)):
        marks.append(f'<path class="grid" d="M{_LEFT} {y(level)}H{_RIGHT}"/>'
                     f'<text class="end" x="{_LEFT - 6}" y="{y(level) + 4}">{level:.6g}</text>')
    marks += [f'<text x="{_LEFT}" y="188">step 1</text><text class="end" x="{_RIGHT}" y="188">{len(reference)}</text>',
              line("curve", losses), *[line("dashed", reference)] * (losses is not reference)]
    for step, loss in enumerate(losses):
        if loss is None or not low <= loss <= high:
            marks.append(f'<path class="cross" d="M{x(step) - 3} {y(high if loss is None else loss) - 3}l6 6m0-6l-6 6">'
                         f"<title>{'NaN' if loss is None else loss}</title></path>")
        elif len(losses) <= 50:
            marks.append(f'<circle cx="{x(step)}" cy="{y(loss)}" r="2.5"><title>{loss:.6g}</title></circle>')
    return (f'<figure class="{kind}"><figcaption><b>{title}</b><br>{escape(subtitle)}</figcaption>'
            f'<svg viewBox="0 0 340 194" role="img" aria-label="the loss at each step">{"".join(marks)}</svg></figure>')


def _parts(result: Result) -> Iterator[str]:
    if not result["parts"]:
        return
    by_place: Dict[str, Counter[str]] = {place: collections.Counter() for place in _PLACES}
    sizes = [{place: sum(types.values()) for place, types in part["ops"].items()} for part in result["parts"]]
    largest = max(sum(size.values()) for size in sizes)
    yield ('<p class="hint">The ops of one training step by name scope, gradients included. The bars count ops: only '
           'an NPU can tell their time.</p><div class="parts">')
    for part, size in zip(result["parts"], sizes):
        for place, types in part["ops"].items():
            by_place[place].update(types)
        bars = "".join(f'<i class="{place}" style="width:{90 * size[place] / largest:.2f}%" title="{label}: '
                       f'{escape(_listed(part["ops"][place]))}"></i>' for place, label in _PLACES.items()
                       if place in size)
        yield f'<code>{escape(part["name"])}</code><div class="bar">{bars}<span>{sum(size.values())}</span></div>'
    yield "</div><table><tr><th>Place<th>Ops<th>The most frequent</tr>"
    for place, types in by_place.items():
        yield (f'<tr><td><i class="key {place}"></i>{_PLACES[place]}<td>{sum(types.values())}'
               f"<td>{escape(_listed(types))}")
    yield "</table>"


def _listed(types: Dict[str, int]) -> str:
    return ", ".join(name for name, _ in collections.Counter(types).most_common(6))


def _delivery(result: Result) -> Iterator[str]:
    yield "<table>"
    yield from (f"<tr><td><code>{name}</code><td>{_FILES[name]}" for name in result["files"] if name in _FILES)
    if result["packages"]:
        yield f"<tr><td>Imported here<td>{escape(', '.join(result['packages']))}"
    if result["job"]:
        yield f"<tr><td>The job installs<td>{escape(', '.join(result['job']['requirements']) or 'nothing')}"
    yield "</table>"
    for place, command in zip(("Next, on an NPU server", "Or on ModelArts"), result["next"]):
        yield f"<p><b>{place}</b></p><pre>{escape(command)}</pre>"

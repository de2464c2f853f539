"""A report's tables as text, the same for the terminal and the HTML page."""

from collections.abc import Iterator
from typing import NamedTuple

from clef_judge.evaluation._figures import Variant
from clef_judge.evaluation._intervals import Estimate, Rate
from clef_judge.evaluation._report import Report


class Cell(NamedTuple):
    value: str
    detail: str = ""
    """The interval."""


class Section(NamedTuple):
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def percent(figure: Estimate, unit: str = "%") -> Cell:
    return _cell(figure, 100, ".1f", unit)


def decimal(figure: Estimate, digits: int = 3) -> Cell:
    return _cell(figure, 1, f".{digits}f")


def _cell(figure: Estimate, scale: float, style: str, unit: str = "") -> Cell:
    if figure.value is None:
        return Cell("n/a")
    detail = ""
    if figure.low is not None and figure.high is not None:
        low, high = format(figure.low * scale, style), format(figure.high * scale, style)
        detail = "" if low == high else f"[{low}, {high}]"
    return Cell(f"{figure.value * scale:{style}}{unit}", detail)


def _counted(figure: Rate) -> list[Cell]:
    return [percent(figure), Cell(f"{figure.count:,} of {figure.total:,}")]


def _worst_case(variant: Variant, figure: Rate) -> Cell:
    cell = percent(figure)
    return cell._replace(value=f"up to {cell.value}") if variant.unlabelled_repairs and figure.count else cell


def headline(report: Report) -> str:
    data = report.data
    return (
        f"{data['name']}: {data['rows']:,} answers in {data['groups']:,} groups, {data['ungrounded']:,} "
        f"ungrounded, {data['grounded_refusals']:,} grounded refusals. Judge: {report.fingerprint['judge']}. "
        "Good answers are the grounded ones, refusals aside. Brackets hold 95% intervals, by group."
    )


def sections(report: Report) -> Iterator[Section]:
    variants, detection = report.variants.values(), report.detection
    yield Section(
        "All checks on",
        [f"{letter} {variant.name}" for letter, variant in report.variants.items()],
        [
            ("Bad answers released", [_worst_case(v, v.bad_released) for v in variants]),
            ("Good answers lost", [_worst_case(v, v.good_lost) for v in variants]),
            ("Answers released", [percent(v.released) for v in variants]),
            ("Ungrounded share of those", [_worst_case(v, v.risk) for v in variants]),
            ("Errors", [Cell(f"{v.errors:,}") for v in variants]),
            ("USD per 1,000 answers", [decimal(v.usd_per_1000_answers) for v in variants]),
            ("Seconds, median", [decimal(v.median_seconds, 2) for v in variants]),
            ("Seconds, 95th percentile", [decimal(v.p95_seconds, 2) for v in variants]),
        ],
    )
    yield Section(
        "Finding ungrounded drafts, task scope aside",
        [""],
        [
            ("F1", [percent(detection.f1, "")]),
            ("Precision", [percent(detection.precision)]),
            ("Recall", [percent(detection.recall)]),
            ("AUROC", [decimal(detection.auroc)]),
            ("Calibration error", [decimal(detection.calibration_error)]),
            ("Brier score", [decimal(detection.brier)]),
        ],
    )
    yield Section(
        "Rejections",
        ["", ""],
        [
            *(
                (f"Good answers, by {name} checks", _counted(r))
                for name, r in report.good_rejected_by.items()
            ),
            ("Good answers, by task scope alone", _counted(report.task_scope["good_lost_to_it_alone"])),
            ("All answers, task scope: fail", _counted(report.task_scope["failed"])),
            ("All answers, task scope: declined", _counted(report.task_scope["declined"])),
        ],
    )
    if report.synthetic:
        yield Section(
            "Synthetic mutations",
            ["Made", "Released", "Original passed", "Caught, of those"],
            [
                (
                    kind.replace("_", " ").capitalize(),
                    [
                        Cell(str(s.released.total)),
                        percent(s.released),
                        Cell(str(s.caught.total)),
                        percent(s.caught),
                    ],
                )
                for kind, s in report.synthetic.items()
            ],
        )

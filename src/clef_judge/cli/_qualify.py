"""`clef-judge qualify`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from clef_judge._errors import ConfigError
from clef_judge._gate import Gate
from clef_judge._policy import Policy
from clef_judge.cli import _options as options
from clef_judge.cli import _replaying as replaying
from clef_judge.cli._terminal import EXIT_FAILED, out, plain, print_json


def qualify_command(
    data: replaying.DataArgument,
    max_risk: Annotated[
        float, typer.Option(help="The share of released answers that may be ungrounded: 0.05 is 5%.")
    ] = 0.05,
    path: Annotated[Path, typer.Option("--out", help="Where to write the policy.")] = Path("policy.json"),
    confidence: Annotated[float, typer.Option(help="How sure the guarantee must be.")] = 0.95,
    expires_in_days: Annotated[
        int | None, typer.Option(min=1, max=36_500, help="Withhold answers after this long. Default: never.")
    ] = None,
    pipeline_version: Annotated[str | None, typer.Option(help="As the gate's pipeline_version=.")] = None,
    require_citations: replaying.CitationsOption = False,
    repair: Annotated[
        replaying.RepairChoice | None,
        typer.Option(help="The repair to cover. Default: the file's, if its repaired answers are labelled."),
    ] = None,
    judge: options.JudgeOption = options.JudgeKind.CLEF,
    model: options.ModelOption = None,
    url: options.UrlOption = None,
    context_window: options.WindowOption = None,
    receipt: options.ReceiptOption = True,
    threshold: options.ThresholdOption = None,
    as_json: options.JsonOption = False,
    concurrency: replaying.ConcurrencyOption = None,
    deadline: replaying.DeadlineOption = 300,
    cache: replaying.CacheOption = None,
    rejudge: replaying.RejudgeOption = False,
    dry_run: replaying.DryRunOption = False,
) -> None:
    """Write a policy that bounds the share of ungrounded answers, or exit with 1 if the labels cannot."""
    from clef_judge.evaluation import qualify

    replaying.ensure_can_write(path, data)
    if path.exists() and path.stat().st_size:
        try:
            Policy.load(path)
        except ConfigError:
            raise ConfigError(f"{path} exists and is not a policy. Name another file to write.") from None
    gate = Gate(
        options.make_judge(judge, model, url, context_window, receipt, threshold),
        require_citations=require_citations,
        pipeline_version=pipeline_version,
        deadline=deadline,
    )
    with replaying.watching(dry_run) as watcher:
        result = qualify(
            gate,
            data,
            max_risk=max_risk,
            confidence=confidence,
            expires_in=timedelta(days=expires_in_days) if expires_in_days else None,
            repair=repair.value if repair else None,
            concurrency=concurrency,
            cache=cache,
            rejudge=rejudge,
            watcher=watcher,
        )
    if policy := result.policy:
        policy.save(path)
        ending = f"Wrote {path}." + (
            f" It expires on {policy.expires_at:%Y-%m-%d}." if policy.expires_at else ""
        )
    else:
        ending = "No policy was written." + (f" {path} is from an earlier run." if path.exists() else "")
    if as_json:
        print_json(
            {
                "policy": policy.model_dump(mode="json") if policy else None,
                "more_labels": result.more_labels,
                "explanation": result.explanation,
            }
        )
    else:
        out.print(plain("\n\n".join([*result.explanation, ending])))
    if not policy:
        raise typer.Exit(EXIT_FAILED)

"""The streams' results as tables. `results` holds, for each stream and contestant, what its process gave."""

from statistics import fmean, geometric_mean, median

from bench.streams.catalog import FURTHER
from bench.streams.contestant import DTYPES, PEERS
from bench.worker import Json

_RACES = """\
| Stream | Contestant | Total, s | Load and first request, s | Median, ms | Over the better peer | Error |
|---|---|--:|--:|--:|--:|--:|"""
_CLASSES = """\
| Stream | Contestant | Shapes | Classes | New shape in a class: median, worst, ms | Kernels compiled by it \
| Device time over a fixed plan's |
|---|---|--:|--:|--:|--:|--:|"""


def total_s(record: Json) -> float:
    """Requests that a cap left out count as the mean of the later half of the others, which is warm."""
    times = record["times_s"]
    missing = record["requests"] - len(times)
    return float(record["load_s"] + sum(times) + missing * fmean(times[len(times) // 2 :]))


def is_right(record: Json) -> bool:
    return "failed" not in record and "wrong" not in record


def speedup(records: Json, who: str) -> float | None:
    peers = [total_s(records[peer]) for peer in PEERS if peer in records and is_right(records[peer])]
    return min(peers) / total_s(records[who]) if peers and is_right(records[who]) else None


def race_row(name: str, records: Json, who: str) -> str:
    record = records[who]
    if "times_s" not in record:
        return f"| {name} | {who} | failed: {record['failed']} | | | | |"
    times, ratio = record["times_s"], who in DTYPES and speedup(records, who)
    scaled = f" (scaled from {len(times)} requests)" if len(times) < record["requests"] else ""
    error = f"{max(record['errors'].values()):.0e}" if "errors" in record else ""
    cells = [f"{total_s(record):.2f}{scaled}", f"{record['load_s'] + times[0]:.2f}"]
    cells += [f"{median(times) * 1000:.2f}", f"{ratio:.2f}" if ratio else ""]
    return f"| {name} | {who} | {' | '.join(cells)} | {error}{', wrong' if 'wrong' in record else ''} |"


def _device_ratios(record: Json) -> list[float]:
    return [times["class_us"] / times["fixed_us"] for times in record.get("device", ())]


def class_row(name: str, who: str, record: Json) -> str:
    runs = record["new_shapes"]
    known = [run for run in runs if not run["new_class"]]
    extra = [run["extra_ms"] for run in known]
    cells = [len(runs), len(runs) - len(known), f"{median(extra):.2f}, {max(extra):.2f}" if known else ""]
    cells += [sum(run["kernels"] for run in known), ", ".join(f"{r:.2f}" for r in _device_ratios(record))]
    return f"| {name} | {who} | {' | '.join(map(str, cells))} |"


def _means(results: Json, who: str) -> list[str]:
    ours = {name: records for name, records in results.items() if who in records}
    further = [speedup(records, who) or 0 for name, records in ours.items() if name in FURTHER]
    device = [ratio for records in ours.values() for ratio in _device_ratios(records[who])]
    lines = []
    if further and all(further):
        figures = f"geometric mean {geometric_mean(further):.2f}, worst {min(further):.2f}"
        lines.append(f"- {who} over the better peer, on {len(further)} further streams: {figures}")
    if device:
        lines.append(f"- {who}'s device time over fixed plans: geometric mean {geometric_mean(device):.2f}")
    return lines


def tables(results: Json) -> str:
    everyone = [(name, who, record) for name, records in results.items() for who, record in records.items()]
    races = [race_row(name, results[name], who) for name, who, _ in everyone]
    classes = [class_row(*one) for one in everyone if "new_shapes" in one[2]]
    means = [line for who in DTYPES for line in _means(results, who)]
    return "\n".join([_RACES, *races, "", *([_CLASSES, *classes, ""] if classes else []), *means, ""])

"""Results as JSON, Markdown tables and kernel profiles."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from bench.cases import HELD_OUT_NETWORKS, Case
from bench.targets import judge
from bench.worker import Json

TITLES = {
    "tosavk": "tosavk",
    "baseline": "Baseline",
    "eager": "PyTorch eager",
    "graph": "CUDA graph",
    "compile": "torch.compile + graph",
    "ggml": "ggml",
    "ggml-khr": "ggml, KHR only",
    "bare": "Bare dispatch",
}
WITH_TRANSFERS = {"transfers": "tosavk", "ncnn": "ncnn", "ort": "ONNX Runtime WebGPU"}
_OURS = ("tosavk", "transfers", "untuned", "tuned")


def peers_in(path: Path) -> Json:
    cases = _cases(json.loads(path.read_text()))
    return {name: {who: r for who, r in case.items() if who not in _OURS} for name, case in cases.items()}


def _cases(results: Json) -> Json:
    return {name: results.get("earlier", {}).get(name, {}) | case for name, case in results["cases"].items()}


def _time(record: Json) -> str:
    if "failed" in record or "us" not in record:
        return "failed" if record else ""
    return f"{record['us']:,.{1 if record['us'] < 100 else 0}f}" + (" (wrong)" if "wrong" in record else "")


def line(name: str, case: Json) -> str:
    return f"{name}: " + ", ".join(f"{who} {_time(record)}" for who, record in case.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def _times(cases: Json) -> str:
    columns = [who for who in TITLES if any(who in case for case in cases.values())]
    rows = []
    for name, case in cases.items():
        errors = case["tosavk"].get("errors", {}).values()
        error = "" if not errors else "NaN" if None in errors else f"{max(errors):.0e}"
        times = [_time(case.get(who, {})) for who in columns]
        rows.append([name, *times, case["tosavk"].get("dispatches", ""), error])
    return _table(["Case", *(TITLES[who] for who in columns), "Dispatches", "Error"], rows)


def _times_with_transfers(cases: Json) -> str:
    rows = [
        [name, *(_time(case.get(who, {})) for who in WITH_TRANSFERS)]
        for name, case in cases.items()
        if "transfers" in case
    ]
    return _table(["With transfers", *WITH_TRANSFERS.values()], rows) if rows else ""


def _is_valid(record: Json) -> bool:
    return "us" in record and not {"failed", "wrong"} & record.keys()


def _tuning(cases: Json) -> str:
    rows, gains = [], []
    for name, case in cases.items():
        untuned, tuned = case.get("untuned", {}), case.get("tuned", {})
        if _is_valid(untuned) and _is_valid(tuned):
            gains.append(untuned["us"] / tuned["us"])
            search = [f"{tuned['tuning'][key]:.0f}" for key in ("seconds", "candidates", "improved")]
            rows.append([name, _time(untuned), _time(tuned), f"{gains[-1]:.2f}", *search])
    if not rows:
        return ""
    table = _table(["Case", "Untuned", "Tuned", "Ratio", "Seconds", "Candidates", "Kept"], rows)
    return f"{table}\nTuning makes these {geometric_mean(gains):.2f} times as fast (geometric mean).\n"


def markdown(results: Json) -> str:
    cases = _cases(results)
    records = [(name, who, record) for name, case in cases.items() for who, record in case.items()]
    versions = {record.get("device") or record.get("version") for _, _, record in records} - {None}
    parts = [f"`{results['command']}` with {'; '.join(sorted(versions))}. Medians in microseconds.\n"]
    if "earlier" in results:
        parts.append("**Peers' times are from an earlier run, so the ratios are only a guide.**\n")
    if "cut_short" in results:
        parts.append("**The run reached its deadline, and left out the rest of its work.**\n")
    tables: dict[tuple[bool, bool], Json] = defaultdict(dict)
    for name, case in cases.items():
        tables[not Case.parse(name).is_network, name in (*results["drawn"], *HELD_OUT_NETWORKS)][name] = case
    parts += [_times(tables[key]) for key in sorted(tables)]
    parts += [_times_with_transfers(cases), _tuning(cases)]
    for name, _, record in records:
        if "warm" in record:
            loads = {"cold": record["cold"]["load_ms"], "warm": record["warm"]["load_ms"]}
            loads |= {"torch.compile": record["torch_compile_ms"]} if "torch_compile_ms" in record else {}
            parts.append(
                f"Loading {name}: {', '.join(f'{how} {ms:,.0f} ms' for how, ms in loads.items())}.\n"
            )
    verdicts = [
        (v.what, v.target, v.figure, v.outcome) for v in judge(cases, results["drawn"], results["without"])
    ]
    parts.append(_table(["Measure", "Target", "Figure", "Outcome"], verdicts))
    faults = ((name, who, record.get("failed") or record.get("wrong")) for name, who, record in records)
    parts.append("".join(f"- {name}, {who}: {fault}\n" for name, who, fault in faults if fault))
    return "\n".join(filter(None, parts))


def _profile(name: str, record: Json) -> str:
    """One line for each kernel, the costliest first."""
    kernels: dict[int, list[Json]] = defaultdict(list)
    for dispatch in record["profile"]:
        kernels[dispatch["kernel"]].append(dispatch)
    totals = {kernel: sum(each["us"] for each in uses) for kernel, uses in kernels.items()}
    lines = [
        f"{name}: {_time(record)} us; {sum(totals.values()):,.0f} us with a timestamp after each dispatch",
        "   total us  count   each us  Top/s  groups  kernel",
    ]
    for kernel in sorted(totals, key=totals.__getitem__, reverse=True):
        first, count = kernels[kernel][0], len(kernels[kernel])
        rate = first["work"] * count / max(totals[kernel], 1e-3) / 1e6
        figures = f"{totals[kernel]:11.1f}{count:7}{totals[kernel] / count:10.1f}{rate:7.1f}"
        family = first["family"] + " matrix" * first["matrix_units"]
        lines.append(f"{figures}{first['workgroups']:8}  {kernel} {family}: {first['label']}")
    return "\n".join(lines) + "\n"


def write(results: Json, folder: Path) -> str:
    (folder / "results.json").write_text(json.dumps(results) + "\n")
    (folder / "results.md").write_text(text := markdown(results))
    ours = ((name, case["tosavk"]) for name, case in results["cases"].items())
    (folder / "profile.txt").write_text("\n".join(_profile(name, r) for name, r in ours if "profile" in r))
    return text

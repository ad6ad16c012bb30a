"""Runs benchmark cases, and prints a row of figures for each."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from .cases import CASES, Case
from .settings import Setting
from .wire import Endpoint

ROW = "{:<20} {:>8} {:>8} {:>8} {:>9} {:>10} {:>6}  {}"


@dataclass
class Usage:
    """What one scan took."""

    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def scan(binary: str, case: Case, setting: Setting, endpoint: Endpoint | None) -> Usage:
    """Runs one scan, whose standard output is left in the file `output` of the setting."""
    # GNU time measures it, since a child of this process would inherit our peak memory.
    gnu_time = shutil.which("gtime") or shutil.which("time")
    if not gnu_time:
        sys.exit("error: GNU time is needed (the package `time` or `gnu-time`)")
    usage = setting.folder / "usage"
    command = [gnu_time, "--quiet", "--output", str(usage), "--format", "%U %S %M", binary, "apply"]
    command += [word.format(folder=setting.folder) for word in case.arguments.split()]
    if endpoint:
        command += ["--cluster", "--kubeconfig", str(endpoint.write_kubeconfig(setting.folder))]
    # No registry login of the user's is needed, and no credential helper should run.
    environment = os.environ | {"DOCKER_CONFIG": str(setting.folder)}
    with open(setting.folder / "output", "wb") as output:
        started = time.perf_counter()
        ended = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            check=False,
        )
        wall = time.perf_counter() - started
    if ended.returncode != case.status:
        said = ended.stderr.decode(errors="replace")[-2000:]
        raise RuntimeError(f"{binary} exited {ended.returncode}, not {case.status}\n{said}")
    user, system, peak_kib = map(float, usage.read_text().split())
    return Usage(wall, user + system, peak_kib / 1024)


def download(case: Case, setting: Setting, endpoint: Endpoint) -> float:
    """Returns the seconds that it takes to fetch what the case needs, without decoding it."""
    paths = case.downloads(setting)
    started = time.perf_counter()
    with ThreadPoolExecutor(case.downloads_at_once) as pool:
        list(pool.map(endpoint.drain, paths))
    return time.perf_counter() - started


def measure(binary: str, case: Case, setting: Setting, runs: int) -> Usage:
    """Prints the case's row, and returns its medians."""
    front = setting.front or setting.registry
    endpoint = setting.front.endpoint if setting.front else None
    requests = 0
    if front:
        front.latency_seconds = case.latency_seconds
    if front and case.is_direct:
        # The requests are counted in a run of their own, so that the proxy slows no timed one.
        front.take_request_count()
        scan(binary, case, setting, endpoint)
        requests = front.take_request_count()
        endpoint = setting.api_server
    downloads: list[float] = []
    scans: list[Usage] = []
    for _ in range(runs):
        if front and endpoint:
            downloads.append(download(case, setting, endpoint))
            front.take_request_count()
        scans.append(scan(binary, case, setting, endpoint))
        if front:
            requests = max(requests, front.take_request_count())
    median = Usage(
        statistics.median(usage.wall_seconds for usage in scans),
        statistics.median(usage.cpu_seconds for usage in scans),
        statistics.median(usage.peak_mib for usage in scans),
    )
    floor = statistics.median(downloads) if downloads else None
    row = ROW.format(
        case.name,
        requests,
        f"{median.wall_seconds:.2f} s",
        f"{median.cpu_seconds:.2f} s",
        f"{median.peak_mib:.0f} MiB",
        f"{floor:.2f} s" if floor else "-",
        f"{median.wall_seconds / floor:.2f}" if floor else "-",
        case.target,
    )
    print(row, flush=True)
    return median


def compare_with_reference(reference: str, case: Case, setting: Setting, ours: Usage) -> None:
    """Times the Kyverno project's CLI on the scan that has just run, and checks its totals."""

    def totals() -> list[str]:
        return re.findall(r'"summary":{[^}]*}', (setting.folder / "output").read_text())

    our_totals = totals()
    theirs = scan(reference, case, setting, setting.api_server)
    if not our_totals or totals() != our_totals:
        raise RuntimeError(f"the totals differ: ours {our_totals}, the reference's {totals()}")
    print(
        f"  With the same totals, the reference took {theirs.wall_seconds:.2f} s, "
        f"{theirs.cpu_seconds:.2f} s of CPU and {theirs.peak_mib:.0f} MiB: "
        f"{theirs.wall_seconds / ours.wall_seconds:.0f} times as long."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        epilog="KYVERNO names the binary. REFERENCE names the Kyverno project's CLI, "
        "to time beside ours in the cases `ordinary` and `images`.",
    )
    parser.add_argument(
        "cases",
        nargs="*",
        default=["ordinary"],
        metavar="CASE",
        help="a name from --list, `all`, or a number of apps for the default case, `ordinary`",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of objects")
    parser.add_argument("--runs", type=int, help="take medians of this many [1; 9 for `ordinary`]")
    parser.add_argument("--list", action="store_true", help="describe the cases")
    options = parser.parse_args()
    if len(options.cases) == 1 and options.cases[0].isdigit():
        options.scale = int(options.cases[0]) / CASES[0].setting.size
        options.cases = ["ordinary"]
    for name in options.cases:
        if name != "all" and all(case.name != name for case in CASES):
            parser.error(f"there is no case {name}; see --list")
    return options


def main() -> int:
    options = parse_arguments()
    if options.list:
        for case in CASES:
            print(f"{case.name:<20} {case.about}")
        return 0
    binary = os.environ["KYVERNO"]
    reference = os.environ.get("REFERENCE")
    chosen = [case for case in CASES if case.name in options.cases or "all" in options.cases]
    status = 0
    print(ROW.format("Case", "Requests", "Wall", "CPU", "Peak", "Download", "Ratio", "Target"))
    for recipe, cases in groupby(chosen, key=lambda case: case.setting):
        size = max(1, round(recipe.size * options.scale))
        print(f"Setting up {recipe.about.format(size=size)}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder, recipe.start(Path(folder), size) as setting:
            for case in cases:
                try:
                    ours = measure(binary, case, setting, options.runs or case.runs)
                    if reference and case.has_reference:
                        compare_with_reference(reference, case, setting, ours)
                except RuntimeError as error:
                    print(f"{case.name:<20} error: {error}", flush=True)
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

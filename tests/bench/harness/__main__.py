"""Times capo.infra and its peers on the sandbox, one after another, and reports all that is stored so far."""

import argparse
import shutil
import signal
import sys
import warnings
from contextlib import closing
from pathlib import Path

from labcloud.layout import HOME

from . import chart, profile, report, results, trial
from .contenders import LABELS, OTHER_SERVERS
from .layout import RESULTS, RUNS, WORK
from .process import Failed
from .tools import Unavailable

REPEATS = {"ours": 3, "floor": 3}


def at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def parse():
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__, epilog=f"The store is {RESULTS}.")
    add = parser.add_argument
    add("contenders", nargs="*", metavar="CONTENDER", help=f"any of {', '.join(LABELS)}; by default all")
    add("--repeat", type=at_least(1), metavar="N", help="runs of each; by default 3 of ours and the floor, else 1")
    add("--workers", type=at_least(1), default=16, metavar="N", help="size of the worker pool (%(default)s)")
    scale = {"type": at_least(OTHER_SERVERS + 1), "nargs": 2, "default": [20, 200], "metavar": ("SMALL", "LARGE")}
    add("--scale", **scale, help="servers in the two clusters of `scale` (20 200)")
    add("--quick", dest="pace", action="store_const", const="quick", default="real", help="fast timings, kept apart")
    add("--chart", type=Path, metavar="FILE", help="also write the chart there, as SVG")
    add("--profile", action="store_true", help="print requests and tasks of each last run, in place of the report")
    store = parser.add_mutually_exclusive_group().add_argument
    store("--fresh", action="store_true", help="first forget all measurements")
    store("--replace", action="store_true", help="first forget those of the chosen contenders")
    store("--report-only", action="store_true", help="measure nothing")
    options = parser.parse_intermixed_args()
    if unknown := set(options.contenders) - set(LABELS):
        parser.error(f"no contender {', '.join(sorted(unknown))}; choose from {', '.join(LABELS)}")
    options.contenders = list(dict.fromkeys(options.contenders or LABELS))
    options.sizes = dict.fromkeys(LABELS, (options.workers + OTHER_SERVERS,)) | {"scale": sorted(options.scale)}
    return options


def schedule(options):
    """In rounds, so that a drift in the machine's speed falls on all alike. Scale is last: it bloats the database."""
    repeats = {name: options.repeat or (1 if options.profile else REPEATS.get(name, 1)) for name in options.contenders}
    rounds = [name for turn in range(max(repeats.values())) for name in repeats if turn < repeats[name]]
    rounds.sort(key=lambda name: name == "scale")
    return [(name, servers) for name in rounds for servers in dict.fromkeys(options.sizes[name])]


def measure(options):
    """Returns whether every contender that could run did its work."""
    sound, skipped = True, set()
    for contender, servers in schedule(options):
        if contender in skipped:
            continue
        try:
            with closing(trial.run(contender, servers, options.pace)) as records:
                for record in records:
                    cost = f"{record['wall']:.1f} s, {record['requests']} requests"
                    print(f"{contender} {record['work']}, {servers} servers: {cost}", file=sys.stderr)
        except Unavailable as reason:
            skipped.add(contender)
            print(f"Skipped {LABELS[contender]}: {reason}\n")
        except Failed as reason:
            sound = False
            print(f"FAILED {contender}, {servers} servers: {reason}\n")
    return sound


def show(options):
    def comparable(record):
        return record["pace"] == options.pace and record["servers"] in options.sizes[record["contender"]]

    medians = results.medians(filter(comparable, results.read()))
    if not medians:
        sys.exit("bench: nothing is stored for these sizes and timings")
    if options.profile:
        last = [group["runs"][-1] for key, group in medians.items() if key[0] in options.contenders]
        print("\n\n".join(map(profile.render, last)))
    else:
        print(report.render(medians, options.sizes, trial.TIMINGS[options.pace]))
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(chart.render(medians, options.workers + OTHER_SERVERS))


def main():
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the project is still purged
    options = parse()
    if not options.report_only and not (HOME / "ready").exists():
        sys.exit("bench: the sandbox is not running; use `make bench` or `tests/sandbox/lab up`")
    WORK.mkdir(parents=True, exist_ok=True)
    if options.fresh:
        RESULTS.unlink(missing_ok=True)
        shutil.rmtree(RUNS, ignore_errors=True)
    if options.replace:
        results.forget(lambda record: record["contender"] in options.contenders and record["pace"] == options.pace)
    try:
        sound = options.report_only or measure(options)
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; the finished measurements are stored")
    show(options)
    sys.exit(0 if sound else 1)


main()

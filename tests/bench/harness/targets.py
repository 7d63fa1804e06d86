"""Judges the medians against the project's speed targets."""

from functools import partial

RERUN_REQUESTS = 35
MEMORY_MB = 150


def judge(medians, sizes):
    """Yields (target, ours, reference, ratio, verdict), all as text."""
    for name, unit, strict, limit, figures in targets(medians, sizes):
        try:
            ours, reference = figures()
        except KeyError:
            yield name, "", "", "", "not measured"
            continue
        ratio = ours / reference
        met = ratio < limit if strict else ratio <= limit
        shown = [f"{value:.2f} s" if unit == "s" else f"{value:.0f} {unit}".strip() for value in (ours, reference)]
        yield name, *shown, f"{ratio:.3f}", "met" if met else "**missed**"


def targets(medians, sizes):
    """Yields (name, unit, whether the limit itself misses, limit of ours / reference, a function giving both)."""
    servers, (small, large) = sizes["ours"][0], sizes["scale"]

    def of(contender, work, figure="wall"):
        return medians[contender, servers, work][figure]

    def against(peer, work, figure="wall"):
        return lambda: (of("ours", work, figure), of(peer, "rerun" if work == "check" else work, figure))

    def requests(work):
        return of("ours", work, "requests"), RERUN_REQUESTS

    def destroy():
        return of("ours", "destroy"), min(of("tofu", "destroy"), of("playbook", "destroy"))

    def first_pages():
        return [(run := medians["scale", size, "rerun"])["requests"] - run["pages"] for size in (large, small)]

    def per_server():
        return [medians["scale", size, "create"]["wall"] / size for size in (large, small)]

    def memory():
        works = ("create", "rerun", "destroy")
        return max(run["memory"] for work in works for run in medians["scale", large, work]["runs"]), MEMORY_MB

    yield "Create: at most 1.2 x the floor", "s", False, 1.2, against("floor", "create")
    yield "Create: faster than OpenTofu", "s", True, 1, against("tofu", "create")
    yield "Create: faster than openstack.cloud", "s", True, 1, against("playbook", "create")
    yield "Create: at most half of OpenTofu's requests", "", False, 0.5, against("tofu", "create", "requests")
    for work, title in (("rerun", "Rerun"), ("check", "`--check`")):
        yield f"{title}: at most 0.1 x openstack.cloud's rerun", "s", False, 0.1, against("playbook", work)
        yield f"{title}: at most half of OpenTofu's rerun", "s", False, 0.5, against("tofu", work)
        yield f"{title}: at most {RERUN_REQUESTS} requests", "", False, 1, partial(requests, work)
    yield "Destroy: at most 0.75 x the faster peer", "s", False, 0.75, destroy
    yield f"{large} servers: no more rerun requests than at {small}, later list pages aside", "", False, 1, first_pages
    yield f"{large} servers: create's time per server no worse than at {small}", "s", False, 1, per_server
    yield f"{large} servers: under {MEMORY_MB} MB in any process", "MB", True, 1, memory

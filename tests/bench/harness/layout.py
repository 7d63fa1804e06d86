"""Where the benchmark finds its inputs and keeps its state."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PEERS = ROOT / "tests/bench/peers"
BIN = Path(sys.executable).parent
WORK = ROOT / ".work/bench"
RUNS = WORK / "runs"
RESULTS = WORK / "results.jsonl"

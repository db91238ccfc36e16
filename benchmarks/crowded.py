"""Chapters beside a busy process, which is Binder's ordinary state, against the same alone."""

import subprocess
import sys
import time

import nbformat

from tools.contents import ROOT
from tools.refresh import execute

CHAPTERS = ("geometry", "training", "mechanism", "real_words", "inside")


def seconds(name: str) -> float:
    notebook = nbformat.read(ROOT / "book" / f"{name}.ipynb", as_version=4)
    start = time.perf_counter()
    execute(notebook, ROOT / "book", ["--IPKernelApp.log_level=ERROR"])
    return time.perf_counter() - start


def crowded() -> None:
    print("| Chapter | Alone | Beside a busy process | Ratio |\n|---|---|---|---|")
    for name in CHAPTERS:
        alone = seconds(name)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = seconds(name)
            finally:
                busy.kill()
        print(f"| {name} | {alone:.0f} s | {beside:.0f} s | {beside / alone:.1f}× |", flush=True)

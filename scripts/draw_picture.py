"""Run stream-exhaustion, and save the top of its report as the README's picture.

    .venv/bin/python -m scripts.draw_picture

It takes a minute, and needs Chromium on PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.interop.browser import Browser

PICTURE = Path(__file__).parent.parent / "docs" / "stream-exhaustion.png"
WIDTH = 1140


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        repro = (sys.executable, "-m", "kubejam", "repro", "stream-exhaustion", "--out", folder)
        if subprocess.run(repro, check=False).returncode:
            sys.exit(f"The run did not go as expected, so {PICTURE.name} stays as it is.")
        with Browser() as browser:
            browser.open(Path(folder, "report.html"), WIDTH)
            PICTURE.write_bytes(browser.picture("#overview"))
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()

"""Coverage-guided fuzzing of one parser, from its samples. It needs `pip install atheris`.

python -m scripts.fuzz NAME [-max_total_time=SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["kubejam_apiserver", "kubejam_etcdshim", "kubejam_wire", "kubejam_base"]
):
    from tests.parsers import SAMPLES

checks = {check.__name__: check for check in SAMPLES}
if len(sys.argv) < 2 or sys.argv[1] not in checks:
    sys.exit(f"name one of: {', '.join(checks)}")
check = checks[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, sample in enumerate(SAMPLES[check]):
        Path(corpus, str(number)).write_bytes(sample)
    atheris.Setup([sys.argv[0], corpus, "-max_total_time=60", "-max_len=1000", *sys.argv[2:]], check)
    atheris.Fuzz()

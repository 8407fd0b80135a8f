import gc
import subprocess
import sys
import tracemalloc

from kubejam_apiserver.storage.record import Record
from tests.objects import configmap

REPORT_COLLECTOR = """
import gc
from kubejam.process import run_until_signalled

async def main():
    print(gc.get_threshold()[0], gc.get_freeze_count() > 0)

run_until_signalled(main)
"""


def test_a_process_of_our_own_puts_off_full_collections():
    assert subprocess.check_output([sys.executable, "-c", REPORT_COLLECTOR]).split() == [b"20000", b"True"]


async def test_a_server_in_someone_elses_process_leaves_the_collector_alone(start_rig):
    before = gc.get_threshold(), gc.get_freeze_count()
    await start_rig()
    assert (gc.get_threshold(), gc.get_freeze_count()) == before


def test_a_stored_object_takes_little_more_than_its_bytes():
    """Some JSON encoders return a buffer many times the size of what is in it."""
    obj = configmap(data={"k": "x" * 900})
    tracemalloc.start()
    records = [Record.of(obj) for _ in range(1000)]
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated < 2 * sum(len(record.value) for record in records)

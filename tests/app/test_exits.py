"""A user's world that ends the process must not pass for a met target."""

WORLD = """
import sys
import roomwise

class Leaving(roomwise.GridWorld):
    def simulator(self, size):
        return sys.exit(0) if size > 6 else super().simulator(size)  # more than the check at loading uses

def make():
    return Leaving(roomwise.parse_layout("#######\\n#I X G#\\n#######"))
"""


def test_a_world_that_exits_in_the_middle_of_a_run_is_named(cli, tiny_run, tmp_path):
    (tmp_path / "mine.py").write_text(WORLD)
    words = ["--world", f"{tmp_path}/mine.py:make", "--policies", tiny_run, "--target", 0.9, "--workers", 1]
    ended = cli("synthesize", *words, "--out", tmp_path / "run")
    assert ended.status == 2 and "called sys.exit(0)" in ended.err and "mine.py, line 7" in ended.err

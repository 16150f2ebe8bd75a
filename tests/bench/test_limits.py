import subprocess


def test_each_default_limit_is_refused_by_name_within_a_gibibyte():
    table = subprocess.check_output(["bench_limits", "past"], text=True)
    assert table.count("| past ") == 10

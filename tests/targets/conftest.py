from tests.oracle.conftest import judge, oracle, sample
from tests.oracle.test_compilers import networks

__all__ = ["judge", "networks", "oracle", "sample"]

"""What tests need to know of the system that they run on."""

import os
import sys

# A test with one of these marks runs only on those systems.
MARKS = {"linux": {"linux"}, "posix": {"linux", "darwin"}, "windows": {"win32"}}
IS_WINDOWS = sys.platform == "win32"

# As in the C++ suites, for a host with no validation layer.
VALIDATE = os.environ.get("TOSAVK_TEST_VALIDATION") != "0"

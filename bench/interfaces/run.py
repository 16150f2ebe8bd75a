"""Times each feature through each interface, at a usual size and at ten times it, with its peak host memory.

./dev bench interfaces                                                   everything, on a GPU
./dev bench interfaces --device software --scale 0.0625 --decoder tiny   in a minute, without one
./dev bench interfaces --only fixed -- --sandbox best-effort             one part, and flags for the daemon
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.interfaces import generating, networks
from bench.interfaces.table import Table

_NETWORK_PARTS = {
    "fixed": networks.Networks.fixed,
    "streams": networks.Networks.streams,
    "converting": networks.Networks.converting,
}
_DECODER_PARTS = {
    "first-start": generating.Generating.first_start,
    "generating": generating.Generating.generating,
}
_PARTS = [*_NETWORK_PARTS, *_DECODER_PARTS]


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench interfaces", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("flags", nargs="*", help="for a guest's daemon")
    add("--only", nargs="+", choices=_PARTS, default=_PARTS, metavar="PART", help="some of %(choices)s")
    add("--device", default=os.environ.get("TOSAVK_DEVICE", "gpu"), help="as for tosavk (%(default)s)")
    add("--scale", type=float, default=1, help="multiplies widths, lengths and counts")
    add("--decoder", default="135m", help="a shape of bench.decoding (%(default)s)")
    add("--keep", type=Path, metavar="FOLDER", help="keep the converted decoder there, for a later run")
    add("--timeout", type=float, default=300, help="seconds after which one step counts as hung")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str]) -> int:
    options, tables = _parse(arguments), []
    # Only tosavk's own cache may spare a compilation.
    os.environ.update(__GL_SHADER_DISK_CACHE="0", MESA_SHADER_CACHE_DISABLE="true")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if chosen := [part for part in options.only if part in _NETWORK_PARTS]:
            tables.append(Table(networks.INTERFACES))
            network = networks.Networks(options, folder)
            for part in chosen:
                _NETWORK_PARTS[part](network, tables[-1])
        if chosen := [part for part in options.only if part in _DECODER_PARTS]:
            tables.append(Table(generating.INTERFACES))
            decoder = generating.Generating(options, (options.keep or folder).resolve() / options.decoder)
            for part in chosen:
                _DECODER_PARTS[part](decoder, tables[-1])
    return int(any(table.has_failed for table in tables))
